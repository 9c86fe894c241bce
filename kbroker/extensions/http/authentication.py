"""Authenticates HTTP requests, with the same users and certificates as a Kafka listener."""

import asyncio
import base64
import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import MetadataImage
from kbroker.extensions.http.connections import abort
from kbroker.extensions.http.errors import BASIC_CHALLENGE, BEARER_CHALLENGE, HttpError
from kbroker.observe.event_bus import REFUSAL, EventBus
from kbroker.security.authorizer import ANONYMOUS, Authorizer
from kbroker.security.credential_provider import CredentialProvider
from kbroker.security.credentials import SCRAM_CODES
from kbroker.security.listeners import ListenerSecurity
from kbroker.security.mechanisms import TokenValidator
from kbroker.security.principals import distinguished_name
from kbroker.security.sasl import LoginError, TokenError
from kbroker.system.scheduler import Scheduler

_MAX_REMEMBERED = 1000


@dataclass(eq=False)
class HttpAuthenticator:
    _security: ListenerSecurity
    _token_validator: TokenValidator | None
    _config: BrokerConfig
    _image: MetadataImage
    _credentials: CredentialProvider
    _bus: EventBus
    _scheduler: Scheduler
    _complain: Callable[[str], None]

    def __post_init__(self) -> None:
        self.requires_login = self._security.authenticates
        self.takes_oauth_tokens = self._token_validator is not None
        self.takes_only_tokens = self.takes_oauth_tokens and not self._security.takes_passwords
        # Hashing a password takes milliseconds. A login is cached until its credentials change.
        self._remembered: dict[bytes, tuple[str, object]] = {}
        self._secret = secrets.token_bytes(32)

    async def authenticate(self, request: web.Request) -> Authorizer:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.takes_oauth_tokens:
            return await self.authenticate_token(request, token.strip())
        return self.authorizer_for(await self._user_of(request), request.remote or "")

    async def authenticate_token(self, request: web.Request, token: str) -> Authorizer:
        """If the request outlasts the token, as a stream does, its connection is closed."""
        assert self._token_validator
        try:
            login = await self._token_validator.validate(token)
            if (left_ms := login.expires_ms - self._scheduler.clock.now_ms()) <= 0:
                raise TokenError("the token has expired")
        except TokenError as error:
            await self._refuse(request)
            raise HttpError(401, str(error), f'{BEARER_CHALLENGE}, error="invalid_token"') from None
        if request.transport and (handling := asyncio.current_task()):
            expiry = self._scheduler.call_later(left_ms, partial(abort, request.transport))
            handling.add_done_callback(lambda _: expiry.cancel())
        return self.authorizer_for(login.user, request.remote or "")

    def authorizer_for(self, user: str, host: str) -> Authorizer:
        acls = self._image.security.acls
        authorizer = Authorizer(acls, self._config, host, self._complain, self._bus)
        authorizer.become(user)
        return authorizer

    async def _user_of(self, request: web.Request) -> str:
        if self._security.listener.uses_sasl:
            return await self._log_in(request)
        subject = (request.get_extra_info("peercert") or {}).get("subject")
        if not subject:
            return ANONYMOUS
        if (user := self._security.principal_rules.user_of(distinguished_name(subject))) is None:
            raise HttpError(403, "none of ssl.principal.mapping.rules fits the certificate")
        return user

    async def _refuse(self, request: web.Request) -> None:
        self._bus.publish(
            REFUSAL, user=ANONYMOUS, host=request.remote, operation="LOGIN", mechanism="HTTP"
        )
        await self._scheduler.sleep(self._config.failed_login_delay_ms)

    async def _log_in(self, request: web.Request) -> str:
        if not self._security.takes_passwords:
            raise HttpError(401, "log in with a bearer token", BEARER_CHALLENGE)
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        try:
            given = base64.b64decode(encoded.strip(), validate=True)
        except ValueError:
            given = b""
        if scheme.lower() != "basic" or b":" not in given:
            if self.takes_oauth_tokens:
                both = f"{BASIC_CHALLENGE}, {BEARER_CHALLENGE}"
                raise HttpError(401, "log in with HTTP Basic or a bearer token", both)
            raise HttpError(401, "log in with HTTP Basic, as a user of the broker")
        digest = hmac.digest(self._secret, given, "sha256")
        user = given.partition(b":")[0].decode(errors="replace")
        stored = self._image.security.credentials
        proof = user, [stored.get((user, mechanism)) for mechanism in SCRAM_CODES]
        if self._remembered.get(digest) == proof:
            return user
        try:
            token = b"\0" + given.replace(b":", b"\0", 1)
            user = await self._credentials.plain_user(
                self._security, token, lambda: not request.transport
            )
        except LoginError:
            await self._refuse(request)
            raise HttpError(401, "the name or the password is wrong") from None
        if len(self._remembered) >= _MAX_REMEMBERED:
            self._remembered.clear()
        self._remembered[digest] = proof
        return user

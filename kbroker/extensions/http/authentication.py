"""Authenticates HTTP requests, with the same users and certificates as a Kafka listener."""

import base64
import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import MetadataImage
from kbroker.extensions.http.errors import HttpError
from kbroker.observe.event_bus import REFUSAL, EventBus
from kbroker.security.authorizer import ANONYMOUS, Authorizer
from kbroker.security.credential_provider import CredentialProvider
from kbroker.security.credentials import SCRAM_CODES
from kbroker.security.listeners import ListenerSecurity
from kbroker.security.principals import distinguished_name
from kbroker.security.sasl import LoginError
from kbroker.system.scheduler import Scheduler

_MAX_REMEMBERED = 1000


@dataclass(eq=False)
class HttpAuthenticator:
    _security: ListenerSecurity
    _config: BrokerConfig
    _image: MetadataImage
    _credentials: CredentialProvider
    _bus: EventBus
    _scheduler: Scheduler
    _complain: Callable[[str], None]

    def __post_init__(self) -> None:
        self.requires_login = self._security.authenticates
        # Hashing a password takes milliseconds. A login is cached until its credentials change.
        self._remembered: dict[bytes, tuple[str, object]] = {}
        self._secret = secrets.token_bytes(32)

    async def authenticate(self, request: web.Request) -> Authorizer:
        return self.authorizer_for(await self._user_of(request), request.remote or "")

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

    async def _log_in(self, request: web.Request) -> str:
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        try:
            given = base64.b64decode(encoded.strip(), validate=True)
        except ValueError:
            given = b""
        if scheme.lower() != "basic" or b":" not in given:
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
            self._bus.publish(
                REFUSAL, user=ANONYMOUS, host=request.remote, operation="LOGIN", mechanism="HTTP"
            )
            await self._scheduler.sleep(self._config.failed_login_delay_ms)
            raise HttpError(401, "the name or the password is wrong") from None
        if len(self._remembered) >= _MAX_REMEMBERED:
            self._remembered.clear()
        self._remembered[digest] = proof
        return user

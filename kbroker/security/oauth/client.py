"""Logs in with a token, which it gets with client credentials (RFC 6749) or from a file."""

import asyncio
import json
import re
from base64 import b64encode
from contextlib import suppress
from math import inf
from urllib.parse import quote_plus

import jwt

from kbroker.config.oauth import OAUTHBEARER
from kbroker.security.mechanisms import Send
from kbroker.security.oauth.endpoint import Endpoint, EndpointError
from kbroker.security.oauth.settings import TokenSource
from kbroker.security.sasl import OAUTHBEARER_ACKNOWLEDGEMENT, LoginError, oauthbearer_message
from kbroker.system.clock import Clock

MIN_REQUEST_INTERVAL_MS = 1000
_UNKNOWN_LIFETIME_MS = 60_000
_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")


class OAuthBearerClient:
    """All connections of a client share its token."""

    mechanism = OAUTHBEARER

    def __init__(self, source: TokenSource, clock: Clock) -> None:
        """Raises `ConfigError`."""
        self.user = source.client_id or str(source.unsecured_claims.get("sub", "the token's user"))
        self._source, self._clock = source, clock
        self._endpoint = (
            Endpoint(source.url, source.settings, source.tls_options)
            if source.has_endpoint
            else None
        )
        self._lock = asyncio.Lock()
        self._token = self._problem = ""
        self._asked_ms = self._renew_ms = self._expires_ms = -inf

    async def log_in(self, send: Send) -> None:
        token = await self._current(self._endpoint) if self._endpoint else self._unsecured_token()
        if await send(oauthbearer_message(token, self._source.extensions)):
            self._renew_ms = -inf  # Its key may have been withdrawn.
            await send(OAUTHBEARER_ACKNOWLEDGEMENT)
            raise LoginError("the broker refuses the token")

    def _unsecured_token(self) -> str:
        now_s = self._clock.now_ms() // 1000
        times = {"iat": now_s, "exp": now_s + self._source.unsecured_lifetime_s}
        return jwt.encode(self._source.unsecured_claims | times, "", "none")

    async def _current(self, endpoint: Endpoint) -> str:
        """If the provider fails, the old token serves for as long as it lasts."""
        async with self._lock:
            now_ms = self._clock.now_ms()
            # The absolute value, because the clock may be set back.
            may_ask = abs(now_ms - self._asked_ms) >= MIN_REQUEST_INTERVAL_MS
            if may_ask and (now_ms >= self._renew_ms or self._source.is_file):
                try:
                    self._token, self._problem = await self._request(endpoint), ""
                    lifetime_ms = _lifetime_ms(self._token, now_ms)
                    self._expires_ms = now_ms + lifetime_ms
                    factor = self._source.settings.token_refresh_factor
                    self._renew_ms = now_ms + factor * lifetime_ms
                except EndpointError as error:
                    self._problem = f"no token came from {endpoint.name}: {error}"
                self._asked_ms = self._clock.now_ms()
            if self._problem and now_ms >= self._expires_ms:
                # Settings that have worked before are right, so the provider will be back.
                raise LoginError(self._problem, is_retriable=bool(self._token))
            return self._token

    async def _request(self, endpoint: Endpoint) -> str:
        source = self._source
        if source.is_file:
            token = (await endpoint.fetch()).decode(errors="replace").strip()
        else:
            parts = [source.client_id, source.client_secret]
            pair = ":".join(map(quote_plus, parts) if source.settings.urlencodes_header else parts)
            scope = {"scope": source.scope} if source.scope else {}
            form = {"grant_type": "client_credentials", **scope}
            reply = await endpoint.fetch(form, f"Basic {b64encode(pair.encode()).decode()}")
            try:
                token = json.loads(reply)["access_token"]
            except (ValueError, TypeError, KeyError, RecursionError):
                raise EndpointError("its answer has no access_token") from None
        if not (isinstance(token, str) and _BEARER_TOKEN.fullmatch(token)):
            raise EndpointError("what it holds is not a bearer token")
        return token


def _lifetime_ms(token: str, now_ms: int) -> float:
    """A token need not be a JWT: another broker may know what to do with it."""
    with suppress(jwt.PyJWTError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        return int(jwt.decode(token, options={"verify_signature": False})["exp"]) * 1000.0 - now_ms
    return _UNKNOWN_LIFETIME_MS

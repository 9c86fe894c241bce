"""The identity provider's public keys (RFC 7517), kept current as they rotate."""

import asyncio
import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from typing import Any

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from jwt import PyJWK, PyJWTError

from kbroker.config.security import ListenerSettings
from kbroker.errors import ConfigError
from kbroker.security.oauth.endpoint import Endpoint, EndpointError
from kbroker.security.oauth.settings import provider_tls_options
from kbroker.system.backoff import ExponentialBackoff
from kbroker.system.scheduler import Scheduler

logger = logging.getLogger(__name__)

# By curve, or by key type. HMAC is left out: whoever can read such a key can sign with it.
_ALGORITHMS_OF = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "P-256": ("ES256",),
    "P-384": ("ES384",),
    "P-521": ("ES512",),
    "Ed25519": ("EdDSA",),
    "Ed448": ("EdDSA",),
}
ALGORITHMS = tuple(dict.fromkeys(each for names in _ALGORITHMS_OF.values() for each in names))
MAX_KEYS = 100
MAX_LOGIN_WAIT_MS = 3000
# Anyone can name an unknown key, so the fetches that logins cause are spaced ever further apart.
REFETCH_BACKOFF = ExponentialBackoff(1000, 10_000)
_PUBLIC_MEMBERS = "kty", "kid", "crv", "n", "e", "x", "y"
_MIN_RSA_BITS = 2048
_FILE_REFRESH_MS = 1000
_MIN_PAUSE_MS = 100


class KeySet:
    """One task does all the fetching. If a fetch fails, the keys of the last one stay in use."""

    def __init__(self, settings: ListenerSettings) -> None:
        """Raises `ConfigError`."""
        self._endpoint = Endpoint(settings.jwks_url, settings, provider_tls_options(settings))
        self._refresh_ms = settings.jwks_refresh_ms
        self._retries = ExponentialBackoff(
            max(settings.jwks_backoff_ms, _MIN_PAUSE_MS), settings.jwks_max_backoff_ms
        )
        self._keys: list[PyJWK] = []
        self._document: bytes | None = None
        self._problem = ""
        self._is_due, self._has_fetched = asyncio.Event(), asyncio.Event()
        self._is_due.set()  # It stays set until the fetch has ended.
        self._refetch_at_ms, self._refetch_delay_ms = -inf, 0
        if self._endpoint.path:
            self._refresh_ms = min(self._refresh_ms, _FILE_REFRESH_MS)
            try:
                self._take(self._endpoint.read_file())
            except EndpointError as error:
                raise ConfigError(f"cannot load {self._endpoint.name}: {error}") from None

    def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        scheduler.spawn(self._keep_current())

    async def keys_for(self, key_id: str | None, algorithm: str) -> list[PyJWK]:
        """If no key fits, the set may have rotated, so this waits a while for a fetch."""
        if keys := self._matching(key_id, algorithm):
            return keys
        now_ms = self._scheduler.clock.monotonic_ms()
        if not self._is_due.is_set():
            if now_ms < self._refetch_at_ms:
                return []
            self._refetch_delay_ms = REFETCH_BACKOFF.after(self._refetch_delay_ms)
            self._refetch_at_ms = now_ms + self._refetch_delay_ms
            self._is_due.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_LOGIN_WAIT_MS / 1000):
                await self._has_fetched.wait()
        return self._matching(key_id, algorithm)

    def _matching(self, key_id: str | None, algorithm: str) -> list[PyJWK]:
        return [
            key
            for key in self._keys
            if key.algorithm_name == algorithm and key_id in (None, key.key_id)
        ]

    async def _keep_current(self) -> None:
        retry_ms = 0
        while True:
            try:
                self._take(await self._endpoint.fetch())
                retry_ms, self._problem = 0, ""
            except EndpointError as error:
                retry_ms = max(self._retries.after(retry_ms), _MIN_PAUSE_MS)
                if str(error) != self._problem:
                    self._problem = str(error)
                    effect = "the old keys stay in use" if self._keys else "no token is accepted"
                    logger.warning("cannot load %s: %s; %s", self._endpoint.name, error, effect)
            self._has_fetched.set()
            self._is_due, self._has_fetched = asyncio.Event(), asyncio.Event()
            pause_ms = retry_ms or max(self._refresh_ms, _MIN_PAUSE_MS)
            await self._scheduler.wait(self._is_due, pause_ms)

    def _take(self, document: bytes) -> None:
        if document == self._document:
            return
        try:
            members = json.loads(document)["keys"]
        except (ValueError, TypeError, KeyError, RecursionError):
            members = None
        if not isinstance(members, list) or len(members) > MAX_KEYS:
            raise EndpointError(f"it is not a JSON Web Key Set of up to {MAX_KEYS} keys")
        old_ids = {key.key_id for key in self._keys}
        self._keys = [key for member in members for key in _verification_keys(member)]
        self._document = document
        if not self._keys:
            logger.warning("%s has no usable key, so no token is accepted", self._endpoint.name)
        elif old_ids != {key.key_id for key in self._keys}:
            self._refetch_delay_ms = 0
            logger.info("loaded new keys from %s", self._endpoint.name)


def _verification_keys(member: Any) -> Iterator[PyJWK]:
    """A key once for each algorithm that it may verify. An unusable one is left out (RFC 7517)."""
    if not isinstance(member, dict) or member.get("use", "sig") != "sig":
        return
    public = {name: member[name] for name in _PUBLIC_MEMBERS if isinstance(member.get(name), str)}
    with suppress(PyJWTError, ValueError, TypeError):
        if "verify" not in member.get("key_ops", ["verify"]):
            return
        for algorithm in _ALGORITHMS_OF.get(public.get("crv") or public.get("kty", ""), ()):
            if member.get("alg", algorithm) == algorithm:
                key = PyJWK(public, algorithm)
                if not isinstance(key.key, RSAPublicKey) or key.key.key_size >= _MIN_RSA_BITS:
                    yield key

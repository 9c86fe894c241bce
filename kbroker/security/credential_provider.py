"""Looks up a user's credential for SASL authentication."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from kbroker.config.oauth import OAUTHBEARER
from kbroker.security.credentials import SCRAM_CODES, ScramCredential, decoy
from kbroker.security.listeners import ListenerSecurity
from kbroker.security.mechanisms import (
    OAuthBearerExchange,
    PlainExchange,
    SaslServer,
    ScramExchange,
)
from kbroker.security.sasl import LoginError, ScramServer, check_plain, parse_plain
from kbroker.system.threads import Threads


@dataclass(eq=False, repr=False)
class CredentialProvider:
    listeners: Mapping[str, ListenerSecurity]
    _stored: Mapping[tuple[str, str], str]
    _secret: str  # Any text that all brokers know, and no unauthenticated client does.
    _threads: Threads

    def __post_init__(self) -> None:
        self._hashing = asyncio.Lock()  # A flood of logins takes one thread, and leaves the rest.

    def new_server(
        self, listener: ListenerSecurity, mechanism: str, has_left: Callable[[], bool]
    ) -> SaslServer:
        """Begins a login with a mechanism that the listener has enabled."""
        if mechanism == OAUTHBEARER:
            assert listener.token_validator
            return OAuthBearerExchange(listener.token_validator)
        if mechanism == "PLAIN":
            return PlainExchange(partial(self.plain_user, listener, has_left=has_left))
        return ScramExchange(ScramServer(partial(self.credential, mechanism)))

    def credential(self, mechanism: str, user: str) -> ScramCredential:
        keys = self._stored.get((user, mechanism))
        return (
            ScramCredential.parse(mechanism, keys) if keys else decoy(mechanism, user, self._secret)
        )

    async def plain_user(
        self, listener: ListenerSecurity, token: bytes, has_left: Callable[[], bool]
    ) -> str:
        """Checks a PLAIN token and returns its user, or raises `LoginError`."""
        user, password = parse_plain(token)
        mechanism = min(SCRAM_CODES, key=lambda each: (user, each) not in self._stored)
        credential = listener.plain_users.get(user) or self.credential(mechanism, user)
        async with self._hashing:
            if has_left():
                raise LoginError("the client has left")
            await self._threads.run(partial(check_plain, credential, password))
        return user

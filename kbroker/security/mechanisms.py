"""The one interface of all SASL mechanisms, for each end of a login, and their exchanges."""

from collections.abc import Awaitable, Callable
from math import inf
from typing import NamedTuple, Protocol

from kbroker.security.sasl import (
    LoginError,
    ScramClient,
    ScramServer,
    parse_oauthbearer,
    plain_token,
)
from kbroker.system.scheduler import Scheduler

# Sends a message to the broker, and returns its reply.
Send = Callable[[bytes], Awaitable[bytes]]


class Login(NamedTuple):
    user: str
    expires_ms: float = inf  # Since the epoch.


class SaslServer(Protocol):
    """The broker's end of one login."""

    async def evaluate(self, message: bytes) -> tuple[bytes, Login | None]:
        """Returns the reply, and at the last step the login. Raises `LoginError`."""


class SaslClient(Protocol):
    """The client's end of any number of logins."""

    @property
    def mechanism(self) -> str: ...

    @property
    def user(self) -> str:
        """For error messages."""

    async def log_in(self, send: Send) -> None:
        """Raises `LoginError`, or whatever `send` raises."""


class TokenValidator(Protocol):
    checks_signatures: bool

    def start(self, scheduler: Scheduler) -> None: ...

    async def validate(self, token: str) -> Login:
        """Raises `TokenError`."""


class PlainExchange:
    def __init__(self, user_of: Callable[[bytes], Awaitable[str]]) -> None:
        self._user_of = user_of

    async def evaluate(self, message: bytes) -> tuple[bytes, Login | None]:
        return b"", Login(await self._user_of(message))


class ScramExchange:
    def __init__(self, scram: ScramServer) -> None:
        self._scram = scram

    async def evaluate(self, message: bytes) -> tuple[bytes, Login | None]:
        reply = self._scram.answer(message)
        return reply, Login(self._scram.user) if self._scram.is_done else None


class OAuthBearerExchange:
    def __init__(self, validator: TokenValidator) -> None:
        self._validator = validator

    async def evaluate(self, message: bytes) -> tuple[bytes, Login | None]:
        identity, token = parse_oauthbearer(message)
        login = await self._validator.validate(token)
        if identity not in ("", login.user):
            raise LoginError("a user may not act as another")
        return b"", login


class PasswordClient:
    """Logs in with PLAIN or SCRAM."""

    def __init__(self, mechanism: str, user: str, password: str) -> None:
        self.mechanism, self.user, self._password = mechanism, user, password

    async def log_in(self, send: Send) -> None:
        if self.mechanism == "PLAIN":
            await send(plain_token(self.user, self._password))
            return
        scram = ScramClient(self.mechanism, self.user, self._password)
        challenge = await send(scram.first())
        scram.check(await send(scram.final(challenge)))

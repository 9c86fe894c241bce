"""SASL and TLS authentication of one connection, with re-authentication (KIP-368)."""

from dataclasses import dataclass
from enum import Enum, auto
from math import inf

from kbroker.config.setting import quote
from kbroker.network.replies import CloseConnectionError, DeferredResponse, Reply
from kbroker.network.server import ClientConnection
from kbroker.observe.event_bus import REFUSAL
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import ApiError, Error
from kbroker.security.authorizer import Authorizer
from kbroker.security.credential_provider import CredentialProvider
from kbroker.security.mechanisms import Login, SaslServer
from kbroker.security.principals import distinguished_name
from kbroker.security.sasl import LoginError
from kbroker.system.clock import Timer
from kbroker.system.scheduler import Scheduler

_MAX_API_VERSIONS = 4  # A client may have to try an older ApiVersions.
# How long after its token's end a request may still be answered: a client's usual request timeout.
TOKEN_GRACE_MS = 30_000


class _State(Enum):
    NEW = auto()
    TOKENS = auto()
    BARE_TOKENS = auto()  # After SaslHandshake v0, tokens come without Kafka's header.
    OPEN = auto()


@dataclass(eq=False, repr=False)
class SaslAuthenticator:
    _peer: ClientConnection
    _authorizer: Authorizer
    _credentials: CredentialProvider
    _scheduler: Scheduler
    _failure_ms: int

    def __post_init__(self) -> None:
        self._security = self._credentials.listeners[self._peer.listener_name]
        self.mechanisms = list(self._security.session_ms)
        self._state = _State.NEW
        self._mechanism = ""
        self._server: SaslServer | None = None
        self._refusal: LoginError | None = None
        self._early_requests = 0
        self._has_logged_in = False
        self._expires_ms = self._cutoff_ms = inf
        self._cutoff: Timer | None = None

    def screen(self, frame: memoryview) -> DeferredResponse[Reply] | None:
        """Answers a bare SASL token, lets the frame pass, or raises `CloseConnectionError`."""
        state = self._state
        if state is _State.OPEN and self._expires_ms == inf:
            return None
        if not self.mechanisms:
            self._take_certificate()
            return None
        if state is _State.BARE_TOKENS:
            task = self._scheduler.start(self._answer_bare(bytes(frame)))
            return DeferredResponse(
                task, lambda outcome: b"" if outcome.cancelled() else outcome.result(), True
            )
        key = int.from_bytes(frame[:2])
        if state is _State.TOKENS:
            is_allowed = key == Api.SASL_AUTHENTICATE.key
        elif state is _State.NEW:
            self._early_requests += 1
            is_api_versions = (
                key == Api.API_VERSIONS.key and self._early_requests <= _MAX_API_VERSIONS
            )
            is_allowed = is_api_versions or key == Api.SASL_HANDSHAKE.key
        else:
            is_current = self._scheduler.clock.monotonic_ms() < self._expires_ms
            is_allowed = is_current or key == Api.SASL_HANDSHAKE.key
            if self._cutoff is None and self._cutoff_ms < inf:
                self._schedule_cutoff()
        if not is_allowed:
            if self._refusal:  # aiokafka takes the challenge for a success.
                raise self._failure(self._refusal)
            cause = "its login has run out" if self._has_logged_in else "it has not logged in"
            raise CloseConnectionError(f"a request of API {key}, and {cause}")
        return None

    def choose(self, mechanism: str, *, is_bare: bool) -> None:
        if mechanism not in self.mechanisms or self._mechanism not in ("", mechanism):
            self._peer.connection.hang_up(
                CloseConnectionError(f"it may not log in with {quote(mechanism)}")
            )
            raise ApiError(Error.UNSUPPORTED_SASL_MECHANISM)
        self._mechanism, self._state = mechanism, _State.BARE_TOKENS if is_bare else _State.TOKENS
        has_left = self._peer.connection.has_left
        self._server = self._credentials.new_server(self._security, mechanism, has_left)

    @property
    def awaits_token(self) -> bool:
        return self._state is _State.TOKENS

    async def answer(self, token: bytes) -> tuple[bytes, int]:
        """Returns the reply and, once authentication is complete, the session's lifetime."""
        assert self._server
        if self._refusal is None:
            try:
                reply, login = await self._server.evaluate(token)
                return reply, self._admit(login) if login else 0
            except LoginError as error:
                self._refusal = error.with_traceback(None)
            self._authorizer.tell(REFUSAL, operation="LOGIN", mechanism=self._mechanism)
            await self._scheduler.sleep(self._failure_ms)
            if self._refusal.challenge:
                return self._refusal.challenge, 0
        self._peer.connection.hang_up(self._failure(self._refusal))
        message = self._refusal.challenge.decode() or f"Authentication failed: {self._refusal}."
        raise ApiError(Error.SASL_AUTHENTICATION_FAILED, message)

    def _failure(self, refusal: LoginError) -> CloseConnectionError:
        # The name stays out of the log: people type their passwords in its place.
        return CloseConnectionError(f"its {self._mechanism} login failed: {refusal}")

    async def _answer_bare(self, token: bytes) -> bytes:
        try:
            reply, _ = await self.answer(token)
        except ApiError:
            return b""
        return len(reply).to_bytes(4) + reply

    def _admit(self, login: Login) -> int:
        if not self._has_logged_in:
            self._authorizer.become(login.user)
        elif login.user != (self._authorizer.via or self._authorizer.user):
            raise LoginError("a connection may not change its user")
        self._peer.admit()
        self._state, self._server, self._has_logged_in = _State.OPEN, None, True
        clock = self._scheduler.clock
        longest_ms = self._security.session_ms[self._mechanism] or inf
        # As in Kafka, a token that only the allowed clock skew let in gets no time at all.
        left_ms = max(0, login.expires_ms - clock.now_ms())
        lifetime_ms = min(longest_ms, left_ms)
        self._cancel_cutoff()
        self._cutoff_ms = clock.monotonic_ms() + left_ms + TOKEN_GRACE_MS
        self._expires_ms = clock.monotonic_ms() + lifetime_ms
        return 0 if lifetime_ms == inf else int(lifetime_ms)

    def _schedule_cutoff(self) -> None:
        """A fetch may wait for days, and would get records written long after its token's end."""
        delay_ms = self._cutoff_ms - self._scheduler.clock.monotonic_ms()
        self._cutoff = self._scheduler.call_later(delay_ms, self._cut_off)
        self._peer.on_close[self._cancel_cutoff] = None

    def _cancel_cutoff(self) -> None:
        if self._cutoff:
            self._cutoff.cancel()
            self._cutoff = None

    def _cut_off(self) -> None:
        """An idle connection stays, since its client may log in again before its next request."""
        if self._state is _State.OPEN and self._peer.connection.has_unanswered_request:
            self._peer.connection.evict("a request has outlasted its token")

    def _take_certificate(self) -> None:
        if self._peer.tls and (subject := self._peer.tls.subject):
            name = distinguished_name(subject)
            if (user := self._security.principal_rules.user_of(name)) is None:
                raise CloseConnectionError(
                    f"none of ssl.principal.mapping.rules fits {quote(name)}"
                )
            self._authorizer.become(user)
        self._state = _State.OPEN

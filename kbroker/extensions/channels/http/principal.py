"""A user of channels, authorized by ACLs and, if there is a token, by its claims."""

from collections.abc import Iterable
from dataclasses import dataclass

from kbroker.extensions.channels.events import MAX_LABEL_BYTES
from kbroker.extensions.channels.http.tokens import TokenClaims
from kbroker.extensions.http.errors import HttpError
from kbroker.security.acls import CHANNEL_PREFIX, Operation, Resource
from kbroker.security.authorizer import ANONYMOUS, Authorizer


@dataclass(slots=True)
class ChannelPrincipal:
    authorizer: Authorizer  # With a token, this is the issuer's.
    claims: TokenClaims | None = None

    @property
    def user(self) -> str:
        """The user's name as other subscribers see it."""
        if self.claims:
            return self.claims.sub
        name = "".join(filter(str.isprintable, self.authorizer.user))
        return "" if name == ANONYMOUS else name.encode()[:MAX_LABEL_BYTES].decode(errors="ignore")

    def may(self, operation: Operation, channel: str) -> bool:
        name = CHANNEL_PREFIX + channel
        if self.claims and not self.authorizer.may(Operation.ALTER, Resource.TOPIC, name):
            return False  # A prefix in a token may cover a channel that its issuer is denied.
        is_granted = self._is_granted(operation, channel)
        return is_granted and self.authorizer.may(operation, Resource.TOPIC, name)

    def require(self, operation: Operation, channel: str) -> None:
        if not self._is_granted(operation, channel):
            raise HttpError(403, "the token does not allow this on this channel")
        if not self.may(operation, channel):
            self.authorizer.denial(operation, Resource.TOPIC, CHANNEL_PREFIX + channel)
            raise HttpError(403, f"this takes the right {operation.name} on the channel")

    def _is_granted(self, operation: Operation, channel: str) -> bool:
        if self.claims is None:
            return True
        if operation is Operation.READ:
            return _covers(self.claims.subscribe, channel)
        return operation is Operation.WRITE and _covers(self.claims.publish, channel)


def _covers(names: Iterable[str], channel: str) -> bool:
    return any(channel.startswith(n[:-1]) if n[-1:] == "*" else channel == n for n in names)

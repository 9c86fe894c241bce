"""The authorizer of one connection's principal. It decides like Kafka's StandardAuthorizer."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

from kbroker.config.broker import BrokerConfig
from kbroker.config.setting import quote
from kbroker.observe.event_bus import REFUSAL, EventBus
from kbroker.protocol.errors import ApiError, Error
from kbroker.security.acls import (
    CLUSTER_NAME,
    WILDCARD,
    Acl,
    AclIndex,
    Operation,
    PatternType,
    Permission,
    Resource,
)
from kbroker.system.steps import Steps

ANONYMOUS = "ANONYMOUS"
OWN_USER = "kbroker"

_ANY_USER = f"User:{WILDCARD}"
_MAX_REMEMBERED = 1024
_MAX_REMEMBERED_CHARS = 256
_IMPLIED_BY = {
    Operation.DESCRIBE: (Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER),
    Operation.DESCRIBE_CONFIGS: (Operation.ALTER_CONFIGS,),
}
_ERRORS = {
    Resource.TOPIC: Error.TOPIC_AUTHORIZATION_FAILED,
    Resource.GROUP: Error.GROUP_AUTHORIZATION_FAILED,
    Resource.CLUSTER: Error.CLUSTER_AUTHORIZATION_FAILED,
    Resource.TRANSACTIONAL_ID: Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
DENIALS = frozenset(_ERRORS.values())
_ON_ANY = Operation.DESCRIBE, Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS
_ON_GROUP = *_ON_ANY, Operation.READ, Operation.DELETE
_CREATE_AND_ALTER = Operation.CREATE, Operation.ALTER
_APPLICABLE = {
    Resource.GROUP: _ON_GROUP,
    Resource.TOPIC: (*_ON_GROUP, *_CREATE_AND_ALTER, Operation.WRITE),
    Resource.CLUSTER: (
        *(*_ON_ANY, *_CREATE_AND_ALTER),
        *(Operation.CLUSTER_ACTION, Operation.IDEMPOTENT_WRITE),
    ),
    Resource.TRANSACTIONAL_ID: (Operation.DESCRIBE, Operation.WRITE),
}


def operations_for(resource: Resource) -> tuple[Operation, ...]:
    return _APPLICABLE.get(resource, ())


@dataclass(eq=False, repr=False)
class Authorizer:
    _acls: AclIndex
    _config: BrokerConfig
    host: str
    _complain: Callable[[str], None]
    _bus: EventBus | None = None

    def __post_init__(self) -> None:
        self.via: str | None = None  # The user who acts for this one.
        self.become(ANONYMOUS)

    def act_for(self, user: str, host: str) -> None:
        self.via, self._via_host, self.host = self.user, self.host, host
        self.become(user)

    def tell(self, kind: str, **fields: object) -> None:
        """Publishes an event about this principal."""
        if self._bus:
            via = {"via": self.via, "via_host": self._via_host} if self.via else {}
            self._bus.publish(kind, user=self.user, host=self.host, **via, **fields)

    def become(self, user: str) -> None:
        self.user, self._principal = user, f"User:{user}"
        # An unchecked principal may do anything, so callers can skip their checks.
        self.is_checked = bool(self._config.authorizer) and (
            self._principal not in self._config.super_users
        )
        self._decisions: dict[tuple[int, int, str], bool] = {}
        self._version = self._acls.version

    def may(self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME) -> bool:
        if not self.is_checked:
            return True
        if self._version != self._acls.version or len(self._decisions) > _MAX_REMEMBERED:
            self._decisions, self._version = {}, self._acls.version
        decision = self._decisions.get(key := (operation, resource, name))
        if decision is None:
            acls = self._acls.covering(resource, name, (self._principal, _ANY_USER))
            decision = self._decide(operation, acls)
            if len(name) <= _MAX_REMEMBERED_CHARS:
                self._decisions[key] = decision
        return decision

    def silent(self) -> "Authorizer":
        """A copy for a trial run, whose denials are neither logged nor audited."""
        silent = copy(self)
        silent._bus, silent._complain = None, lambda _: None
        return silent

    def supposing(self, acls: AclIndex) -> "Authorizer":
        """A silent copy that decides by other ACLs."""
        other = self.silent()
        other._acls = acls
        other.become(self.user)
        return other

    def may_see(self, topic: str) -> bool:
        return self.may(Operation.DESCRIBE, Resource.TOPIC, topic)

    def require(self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME) -> None:
        if not self.may(operation, resource, name):
            raise self.denial(operation, resource, name)

    def denial(
        self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME
    ) -> ApiError:
        """Logs a denial. The error omits the name, because the client may know only an id."""
        right = f"{operation.name} on {resource.name}"
        self._complain(f"{quote(self._principal)} at {self.host} lacks {right} {quote(name)}")
        shown = name[:_MAX_REMEMBERED_CHARS]
        self.tell(REFUSAL, operation=operation.name, resource=resource.name, name=shown)
        return ApiError(_ERRORS[resource], f"This takes the right {right}.")

    def operations_on(self, resource: Resource, name: str = CLUSTER_NAME) -> int:
        """The authorized operations, as the bit set that responses carry (KIP-430)."""
        if resource is Resource.CLUSTER and not self.may(Operation.DESCRIBE, resource):
            return 0
        return sum(1 << each for each in _APPLICABLE[resource] if self.may(each, resource, name))

    def may_write_some_topic(self) -> Steps[bool]:
        # No topic has such a name, so only ACLs for all topics, or for the prefix, cover it.
        other = "\0"
        if self.may(Operation.WRITE, Resource.TOPIC, other):
            return True
        for acl in list(self._acls):
            if acl.resource == Resource.TOPIC and self._is_for_me(acl):
                name = acl.name + (other if acl.pattern == PatternType.PREFIXED else "")
                if self.may(Operation.WRITE, Resource.TOPIC, name):
                    return True
            yield None
        return False

    def _decide(self, operation: Operation, acls: list[Acl] | None) -> bool:
        if acls is None:
            return self._config.allows_unlisted
        own, named = list(filter(self._is_for_me, acls)), (operation, Operation.ALL)
        if any(acl.permission == Permission.DENY and acl.operation in named for acl in own):
            return False
        enough = *named, *_IMPLIED_BY.get(operation, ())
        return any(acl.permission == Permission.ALLOW and acl.operation in enough for acl in own)

    def _is_for_me(self, acl: Acl) -> bool:
        return acl.principal in (self._principal, _ANY_USER) and (
            acl.host in (WILDCARD, self.host) or _includes(acl.host, self.host)
        )


def _includes(network: str, host: str) -> bool:
    """Whether the host is in the network, or is another spelling of the same IPv6 address."""
    if ":" not in network and "/" not in network:
        return False
    from ipaddress import ip_address, ip_network

    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False

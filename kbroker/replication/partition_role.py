"""The roles that a partition can have on a broker, and every transition between them."""

from enum import Enum, auto

from kbroker.protocol.errors import Error


class Role(Enum):
    REMOTE = auto()  # Only other brokers have replicas.
    IDLE = auto()  # Its log is open, and the metadata has yet to make it leader or follower.
    FOLLOWER = auto()  # Also while the partition has no leader.
    LEADER = auto()
    RESIGNING = auto()  # A leader in a controlled shutdown, which takes no more produced batches.
    TRUNCATING = auto()  # A follower whose log is closed while its end is removed.
    OFFLINE = auto()  # Its log has failed.
    REOPENED = auto()  # Its failed log was recovered, and is being synced.
    DELETED = auto()


class RoleEvent(Enum):
    OPEN = auto()
    LEAD = auto()
    FOLLOW = auto()
    RESIGN = auto()
    SUSPEND = auto()  # This run of the broker is not registered.
    TRUNCATE = auto()
    FAIL = auto()
    MOVE_AWAY = auto()
    DELETE = auto()


_NOT_LEADING = Role.IDLE, Role.FOLLOWER, Role.REOPENED
_ONLINE = *_NOT_LEADING, Role.LEADER, Role.RESIGNING
HOSTED = *_ONLINE, Role.TRUNCATING, Role.OFFLINE

# The next role, by event and present role. A partition ignores an event that has no entry for its
# role: for example, the metadata may name a replica as leader while its log is offline.
TRANSITIONS: dict[RoleEvent, dict[Role, Role]] = {
    RoleEvent.OPEN: {
        Role.REMOTE: Role.IDLE,
        Role.TRUNCATING: Role.IDLE,
        Role.OFFLINE: Role.REOPENED,
    },
    RoleEvent.LEAD: dict.fromkeys(_ONLINE, Role.LEADER) | {Role.RESIGNING: Role.RESIGNING},
    RoleEvent.FOLLOW: dict.fromkeys(_ONLINE, Role.FOLLOWER),
    RoleEvent.RESIGN: {Role.LEADER: Role.RESIGNING},
    RoleEvent.SUSPEND: dict.fromkeys(_ONLINE, Role.IDLE),
    RoleEvent.TRUNCATE: dict.fromkeys(_NOT_LEADING, Role.TRUNCATING),
    RoleEvent.FAIL: dict.fromkeys((*_ONLINE, Role.OFFLINE), Role.OFFLINE),
    RoleEvent.MOVE_AWAY: dict.fromkeys(HOSTED, Role.REMOTE),
    RoleEvent.DELETE: dict.fromkeys(HOSTED, Role.DELETED),
}

# The answer to a request that needs the leader.
ERRORS = (
    dict.fromkeys(Role, Error.NOT_LEADER_OR_FOLLOWER)
    | dict.fromkeys((Role.LEADER, Role.RESIGNING), Error.NONE)
    | dict.fromkeys((Role.OFFLINE, Role.REOPENED), Error.KAFKA_STORAGE_ERROR)
    | {Role.DELETED: Error.UNKNOWN_TOPIC_OR_PARTITION}
)

"""The right that each API takes, as in Kafka. One that is missing here is served to nobody but
super users."""

from kbroker.api import special_rules as special
from kbroker.api.guards import Guard, all_of, cluster, each, named, showing, topic, unless
from kbroker.protocol.apis import Api
from kbroker.security.acls import Operation, Resource

READ, WRITE, DELETE = Operation.READ, Operation.WRITE, Operation.DELETE
ALTER, DESCRIBE = Operation.ALTER, Operation.DESCRIBE
GROUP, TRANSACTION = Resource.GROUP, Resource.TRANSACTIONAL_ID

_OPEN = all_of()
# These look at `call.access` themselves, topic by topic.
_IN_THE_HANDLER = all_of()
_MEMBER = named(READ, GROUP, "group_id")
_TRANSACTOR = named(WRITE, TRANSACTION, "transactional_id")
_READ_TOPICS = each("topics", "topics", topic(READ))
_ALTER_CONFIGS = each("resources", "responses", special.changed_settings)

RULES: dict[Api, Guard] = {
    Api.API_VERSIONS: _OPEN,
    Api.SASL_HANDSHAKE: _OPEN,
    Api.SASL_AUTHENTICATE: _OPEN,
    Api.DESCRIBE_CLUSTER: _OPEN,
    Api.ACT_FOR: _IN_THE_HANDLER,
    # Records
    Api.FIND_RECORDS: named(READ, Resource.TOPIC, "topic"),
    Api.PRODUCE: all_of(special.transactional_write, each("topic_data", "responses", topic(WRITE))),
    Api.FETCH: _IN_THE_HANDLER,
    Api.HOLD_COMPACTION: _IN_THE_HANDLER,
    Api.LIST_OFFSETS: each("topics", "topics", topic(DESCRIBE)),
    Api.DELETE_RECORDS: each("topics", "topics", topic(DELETE)),
    Api.DESCRIBE_PRODUCERS: _READ_TOPICS,
    Api.OFFSET_FOR_LEADER_EPOCH: each(
        "topics", "topics", unless(Operation.CLUSTER_ACTION, topic(DESCRIBE, "topic"))
    ),
    # Topics and settings
    Api.METADATA: _IN_THE_HANDLER,
    Api.DESCRIBE_TOPIC_PARTITIONS: _IN_THE_HANDLER,
    Api.DELETE_TOPICS: _IN_THE_HANDLER,
    Api.CREATE_TOPICS: each("topics", "topics", special.new_topic),
    Api.CREATE_PARTITIONS: each("topics", "results", topic(ALTER)),
    Api.DESCRIBE_CONFIGS: each(
        "resources", "results", special.settings(Operation.DESCRIBE_CONFIGS)
    ),
    Api.ALTER_CONFIGS: _ALTER_CONFIGS,
    Api.INCREMENTAL_ALTER_CONFIGS: _ALTER_CONFIGS,
    Api.LIST_CONFIG_RESOURCES: cluster(Operation.DESCRIBE_CONFIGS),
    # Groups
    Api.FIND_COORDINATOR: special.coordinators,
    Api.JOIN_GROUP: _MEMBER,
    Api.SYNC_GROUP: _MEMBER,
    Api.HEARTBEAT: _MEMBER,
    Api.LEAVE_GROUP: _MEMBER,
    Api.CONSUMER_GROUP_HEARTBEAT: all_of(_MEMBER, special.subscription),
    Api.OFFSET_COMMIT: all_of(_MEMBER, _READ_TOPICS),
    Api.OFFSET_FETCH: _IN_THE_HANDLER,
    Api.OFFSET_DELETE: all_of(named(DELETE, GROUP, "group_id"), special.offsets_to_delete),
    Api.DESCRIBE_GROUPS: each("groups", "groups", named(DESCRIBE, GROUP)),
    Api.CONSUMER_GROUP_DESCRIBE: all_of(
        special.assignments, each("group_ids", "groups", named(DESCRIBE, GROUP))
    ),
    Api.LIST_GROUPS: special.groups_listed,
    Api.DELETE_GROUPS: each("groups_names", "results", named(DELETE, GROUP)),
    # Share groups. The handlers check the topics.
    Api.SHARE_GROUP_HEARTBEAT: all_of(_MEMBER, special.subscription),
    Api.SHARE_GROUP_DESCRIBE: all_of(
        special.assignments, each("group_ids", "groups", named(DESCRIBE, GROUP))
    ),
    Api.SHARE_FETCH: _MEMBER,
    Api.SHARE_ACKNOWLEDGE: _MEMBER,
    Api.DESCRIBE_SHARE_GROUP_OFFSETS: each("groups", "groups", named(DESCRIBE, GROUP, "group_id")),
    Api.ALTER_SHARE_GROUP_OFFSETS: _MEMBER,
    Api.DELETE_SHARE_GROUP_OFFSETS: named(DELETE, GROUP, "group_id"),
    Api.QUEUE_STATE: cluster(Operation.CLUSTER_ACTION),
    Api.DESCRIBE_QUEUES: _IN_THE_HANDLER,
    # Transactions
    Api.INIT_PRODUCER_ID: special.new_producer,
    Api.ADD_PARTITIONS_TO_TXN: special.partitions_to_add,
    Api.ADD_OFFSETS_TO_TXN: all_of(_TRANSACTOR, _MEMBER),
    Api.TXN_OFFSET_COMMIT: all_of(_TRANSACTOR, _MEMBER, _READ_TOPICS),
    Api.END_TXN: _TRANSACTOR,
    Api.WRITE_TXN_MARKERS: cluster(Operation.CLUSTER_ACTION, ALTER),
    Api.DESCRIBE_TRANSACTIONS: all_of(
        special.transactions_topics,
        each("transactional_ids", "transaction_states", named(DESCRIBE, TRANSACTION)),
    ),
    Api.LIST_TRANSACTIONS: showing("transaction_states", TRANSACTION, "transactional_id"),
    # The cluster
    Api.DESCRIBE_LOG_DIRS: cluster(DESCRIBE),
    Api.DESCRIBE_QUORUM: cluster(DESCRIBE),
    Api.LIST_PARTITION_REASSIGNMENTS: cluster(DESCRIBE),
    Api.ALTER_PARTITION_REASSIGNMENTS: cluster(ALTER),
    Api.ALTER_REPLICA_LOG_DIRS: cluster(ALTER),
    Api.ELECT_LEADERS: cluster(ALTER),
    Api.UNREGISTER_BROKER: cluster(ALTER),
    Api.DESCRIBE_METADATA_VERSION: cluster(DESCRIBE),
    Api.UPGRADE_METADATA_VERSION: cluster(ALTER),
    # Access
    Api.DESCRIBE_ACLS: cluster(DESCRIBE),
    Api.CREATE_ACLS: cluster(ALTER),
    Api.DELETE_ACLS: cluster(ALTER),
    Api.DESCRIBE_USER_SCRAM_CREDENTIALS: cluster(DESCRIBE),
    Api.ALTER_USER_SCRAM_CREDENTIALS: cluster(ALTER),
    Api.DESCRIBE_CLIENT_QUOTAS: cluster(Operation.DESCRIBE_CONFIGS),
    Api.ALTER_CLIENT_QUOTAS: cluster(Operation.ALTER_CONFIGS),
}

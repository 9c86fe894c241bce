"""The APIs that the core serves. Each has a module of its name in `handlers`."""

from kbroker.protocol.apis import Api

SERVED = tuple(api for api in Api if not api.is_own)
OWN = (
    Api.QUEUE_STATE,
    Api.DESCRIBE_QUEUES,
    Api.HOLD_COMPACTION,
    Api.DESCRIBE_METADATA_VERSION,
    Api.UPGRADE_METADATA_VERSION,
    Api.DESCRIBE_OPEN_TRANSACTIONS,
    Api.ABORT_TRANSACTION,
    Api.DESCRIBE_POSITIONS,
)
# Each feature's lowest level in Kafka 4.4, and the level that is in force.
FEATURES = {
    # Clients use KIP-848 groups, KIP-890 transactions and share groups only if these are announced.
    "group.version": (0, 1),
    "transaction.version": (0, 2),
    "share.version": (0, 2),
    # Tools show this as the broker's version: 33 is 4.4-IV2, whose protocol kbroker speaks. It is
    # not kbroker's own metadata version, which such a tool would take for Kafka 3.0.
    "metadata.version": (7, 33),
}
FEATURES_EPOCH = 1  # It rises with each change above. Clients keep the features of the highest.

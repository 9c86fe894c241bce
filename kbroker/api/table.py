"""The APIs that the core serves. Each has a module of its name in `handlers`."""

from kbroker.protocol.apis import Api

SERVED = tuple(api for api in Api if not api.is_own)
OWN = (
    Api.QUEUE_STATE,
    Api.DESCRIBE_QUEUES,
    Api.HOLD_COMPACTION,
    Api.DESCRIBE_METADATA_VERSION,
    Api.UPGRADE_METADATA_VERSION,
)
# Clients use KIP-848 groups, KIP-890 transactions and share groups only if these are announced.
FEATURES = {"group.version": 1, "transaction.version": 2, "share.version": 2}

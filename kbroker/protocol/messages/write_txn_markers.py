"""WriteTxnMarkers: end transactions in the partitions that they wrote to."""

from kbroker.protocol.messages.common import TopicErrors, TopicIndexes
from kbroker.protocol.schema import Int8, Int16, Int32, Int64, struct, wire


@struct
class MarkerToWrite:
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    transaction_result: bool = False
    topics: list[TopicIndexes] = wire()
    coordinator_epoch: Int32 = 0
    transaction_version: Int8 = wire(0, since=2)


@struct
class WriteTxnMarkersRequest:
    markers: list[MarkerToWrite] = wire()


@struct
class WrittenMarker:
    producer_id: Int64 = 0
    topics: list[TopicErrors] = wire()


@struct
class WriteTxnMarkersResponse:
    markers: list[WrittenMarker] = wire()

"""DescribeQuorum names the controller in place of the metadata store, which is not a broker."""

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_and_message
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_quorum import (
    DescribeQuorumRequest,
    DescribeQuorumResponse,
    Quorum,
    QuorumListener,
    QuorumMember,
    QuorumNode,
    Quorums,
)
from kbroker.security.acls import Operation

_METADATA_TOPIC = "__cluster_metadata"


def handle(request: DescribeQuorumRequest, call: Call) -> DescribeQuorumResponse:
    wanted = [(t.topic_name, p.partition_index) for t in request.topics for p in t.partitions]
    if wanted != [(_METADATA_TOPIC, 0)]:
        raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, f"Ask for {_METADATA_TOPIC}-0.")
    image, leader = call.image, call.controller_id
    quorum = Quorum(
        leader_id=leader,
        high_watermark=image.position,
        current_voters=[QuorumMember(leader, log_end_offset=image.position)],
        observers=[QuorumMember(node, log_end_offset=-1) for node in sorted(image.live - {leader})],
    )
    nodes = [
        QuorumNode(node, [QuorumListener(call.peer.listener_name, *address)])
        for node, address in call.endpoints().items()
    ]
    return DescribeQuorumResponse(topics=[Quorums(_METADATA_TOPIC, [quorum])], nodes=nodes)


HANDLER = ApiHandler[DescribeQuorumRequest, DescribeQuorumResponse](
    handle, code_and_message(DescribeQuorumResponse), acl=on_cluster(Operation.DESCRIBE)
)

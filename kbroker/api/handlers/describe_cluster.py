"""DescribeCluster."""

from kbroker.api.call import Call
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_cluster import (
    DescribeClusterRequest,
    DescribeClusterResponse,
    DescribedBroker,
)
from kbroker.security.acls import Resource

_BROKERS, _CONTROLLERS = 1, 2


def handle(request: DescribeClusterRequest, call: Call) -> DescribeClusterResponse:
    if request.endpoint_type == _CONTROLLERS:
        raise ApiError(Error.MISMATCHED_ENDPOINT_TYPE, "This is a broker, not a controller.")
    if request.endpoint_type != _BROKERS:
        message = f"There is no endpoint type {request.endpoint_type}."
        raise ApiError(Error.UNSUPPORTED_ENDPOINT_TYPE, message)
    image = call.services.image
    response = DescribeClusterResponse(
        cluster_id=image.cluster_id,
        controller_id=call.controller_id,
        brokers=[
            DescribedBroker(
                node_id, host, port, image.brokers[node_id].rack, node_id not in image.live
            )
            for node_id, (host, port) in call.endpoints(
                with_fenced=request.include_fenced_brokers
            ).items()
        ],
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = call.authorizer.operations_on(Resource.CLUSTER)
    return response


def refuse(
    request: DescribeClusterRequest, refusal: ApiError, call: Call
) -> DescribeClusterResponse:
    return DescribeClusterResponse(error_code=refusal.code, error_message=refusal.message)

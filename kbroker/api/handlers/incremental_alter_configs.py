"""IncrementalAlterConfigs changes single configs of topics, brokers and groups (KIP-339)."""

from itertools import repeat

from kbroker.api.acl_rules import per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task, unless_validate_only
from kbroker.api.handlers.alter_configs import alter, authorize_resource, results_of
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.incremental_alter_configs import (
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
)
from kbroker.system.steps import Steps


@in_task
async def handle(
    request: IncrementalAlterConfigsRequest, call: Call
) -> IncrementalAlterConfigsResponse:
    return IncrementalAlterConfigsResponse(responses=await alter(request, call))


def error_response(
    request: IncrementalAlterConfigsRequest, error: ApiError, call: Call
) -> Steps[IncrementalAlterConfigsResponse]:
    results = yield from results_of(request, repeat(error))
    return IncrementalAlterConfigsResponse(responses=results)


HANDLER = ApiHandler[IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse](
    handle,
    error_response,
    acl=per_item(error_response, lambda r: r.resources, lambda r: r.responses, authorize_resource),
    is_audited=unless_validate_only,
)

"""IncrementalAlterConfigs changes single configs of topics, brokers and groups (KIP-339)."""

from kbroker.api.acl_rules import per_item
from kbroker.api.call import Call
from kbroker.api.dead_letter_settings import alter_if_allowed
from kbroker.api.handler import ApiHandler, in_task, unless_validate_only
from kbroker.api.handlers.alter_configs import authorize_resource, results_of
from kbroker.controller.config_rules import ConfigAlteration, ConfigChange
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.incremental_alter_configs import (
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
)
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, paced


@in_task
async def handle(
    request: IncrementalAlterConfigsRequest, call: Call
) -> IncrementalAlterConfigsResponse:
    alterations = await paced(_alterations(request))
    outcomes = await alter_if_allowed(alterations, call, validate_only=request.validate_only)
    return IncrementalAlterConfigsResponse(
        responses=await paced(list_in_steps(results_of(alterations, outcomes)))
    )


def error_response(
    request: IncrementalAlterConfigsRequest, error: ApiError, call: Call
) -> Steps[IncrementalAlterConfigsResponse]:
    alterations = yield from _alterations(request)
    results = results_of(alterations, [error] * len(alterations))
    return IncrementalAlterConfigsResponse(responses=(yield from list_in_steps(results)))


def _alterations(request: IncrementalAlterConfigsRequest) -> Steps[list[ConfigAlteration]]:
    alterations = []
    for resource in request.resources:
        changes = yield from list_in_steps(
            ConfigChange(c.name, c.config_operation, c.value) for c in resource.configs
        )
        alterations.append(
            ConfigAlteration(resource.resource_type, resource.resource_name, changes)
        )
        yield None
    return alterations


HANDLER = ApiHandler[IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse](
    handle,
    error_response,
    acl=per_item(error_response, lambda r: r.resources, lambda r: r.responses, authorize_resource),
    is_audited=unless_validate_only,
)

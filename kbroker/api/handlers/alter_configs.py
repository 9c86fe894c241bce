"""AlterConfigs replaces all the configs of a topic, a broker or a group (KIP-133)."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

from kbroker.api.acl_rules import check_config_acls, on_config_resource, per_item
from kbroker.api.call import Call
from kbroker.api.dead_letter_settings import alter_if_allowed
from kbroker.api.handler import ApiHandler, in_task, status_of, unless_validate_only
from kbroker.controller.config_rules import ConfigAlteration, ConfigChange
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.alter_configs import (
    AlterConfigsRequest,
    AlterConfigsResponse,
    AlteredResource,
)
from kbroker.protocol.messages.incremental_alter_configs import IncrementalAlterConfigsRequest
from kbroker.protocol.resources import AlterConfigOp
from kbroker.security.acls import Operation
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, paced

_Request = AlterConfigsRequest | IncrementalAlterConfigsRequest


@in_task
async def handle(request: AlterConfigsRequest, call: Call) -> AlterConfigsResponse:
    return AlterConfigsResponse(responses=await alter(request, call))


def error_response(
    request: AlterConfigsRequest, error: ApiError, call: Call
) -> Steps[AlterConfigsResponse]:
    return AlterConfigsResponse(responses=(yield from results_of(request, repeat(error))))


async def alter(request: _Request, call: Call) -> list[AlteredResource]:
    alterations = await paced(_alterations(request))
    outcomes = await alter_if_allowed(alterations, call, validate_only=request.validate_only)
    return await paced(results_of(request, iter(outcomes)))


def results_of(request: _Request, outcomes: Iterator[object]) -> Steps[list[AlteredResource]]:
    return list_in_steps(
        AlteredResource(*status_of(next(outcomes)), each.resource_type, each.resource_name)
        for each in request.resources
    )


def _alterations(request: _Request) -> Steps[list[ConfigAlteration]]:
    alterations, replaces_all = [], isinstance(request, AlterConfigsRequest)
    for resource in request.resources:
        changes = yield from list_in_steps(
            ConfigChange(c.name, getattr(c, "config_operation", AlterConfigOp.SET), c.value)
            for c in resource.configs
        )
        identity = resource.resource_type, resource.resource_name
        alterations.append(ConfigAlteration(*identity, changes, replaces_all))
        yield None
    return alterations


def authorize_resource(resource: Any, call: Call) -> Steps[None]:
    """A group's dead-letter settings are checked later, by `dead_letter_settings`."""
    on_config_resource(Operation.ALTER_CONFIGS)(resource, call)
    yield from check_config_acls(resource.resource_name, resource.configs, call)


HANDLER = ApiHandler[AlterConfigsRequest, AlterConfigsResponse](
    handle,
    error_response,
    acl=per_item(error_response, lambda r: r.resources, lambda r: r.responses, authorize_resource),
    is_audited=unless_validate_only,
)

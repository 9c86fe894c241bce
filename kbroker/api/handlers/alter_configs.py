"""AlterConfigs replaces all the configs of a topic, a broker or a group (KIP-133)."""

from collections.abc import Iterable, Iterator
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
from kbroker.protocol.resources import AlterConfigOp
from kbroker.security.acls import Operation
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, paced


@in_task
async def handle(request: AlterConfigsRequest, call: Call) -> AlterConfigsResponse:
    alterations = await paced(_alterations(request))
    outcomes = await alter_if_allowed(alterations, call, validate_only=request.validate_only)
    return AlterConfigsResponse(
        responses=await paced(list_in_steps(results_of(alterations, outcomes)))
    )


def error_response(
    request: AlterConfigsRequest, error: ApiError, call: Call
) -> Steps[AlterConfigsResponse]:
    alterations = yield from _alterations(request)
    results = results_of(alterations, [error] * len(alterations))
    return AlterConfigsResponse(responses=(yield from list_in_steps(results)))


def results_of(
    alterations: list[ConfigAlteration], outcomes: Iterable[object]
) -> Iterator[AlteredResource]:
    return (
        AlteredResource(*status_of(outcome), *alteration[:2])
        for alteration, outcome in zip(alterations, outcomes, strict=True)
    )


def _alterations(request: AlterConfigsRequest) -> Steps[list[ConfigAlteration]]:
    alterations = []
    for resource in request.resources:
        changes = yield from list_in_steps(
            ConfigChange(c.name, AlterConfigOp.SET, c.value) for c in resource.configs
        )
        alterations.append(
            ConfigAlteration(
                resource.resource_type, resource.resource_name, changes, replaces_all=True
            )
        )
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

"""AlterClientQuotas sets and removes the byte rates of users and client ids (KIP-546)."""

from collections.abc import Hashable

from kbroker.api.access_changes import commit_in_parts
from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task, status_of, unless_validate_only
from kbroker.controller.access_rules import plan_quotas
from kbroker.controller.records import ClientQuotaRecord
from kbroker.controller.security_image import SecurityImage
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
    AlteredQuotas,
    QuotaChanges,
)
from kbroker.security.acls import Operation
from kbroker.system.bulk import group_in_steps, list_in_steps
from kbroker.system.steps import Steps, paced

_MAX_PARTS = 64  # Of one entry. There are only two types of entity and two quotas.


@in_task
async def handle(request: AlterClientQuotasRequest, call: Call) -> AlterClientQuotasResponse:
    repeated = await paced(_repeated(request.entries), call.threads)

    def plan(changes: QuotaChanges, security: SecurityImage, planned: int) -> ClientQuotaRecord:
        if len(changes.entity) + len(changes.ops) > _MAX_PARTS:
            raise ApiError(Error.INVALID_REQUEST, "It names too many entities or quotas.")
        if _key(changes) in repeated:
            raise ApiError(Error.INVALID_REQUEST, "The request names this entity twice.")
        return plan_quotas(changes, security, planned)

    entries = await commit_in_parts(
        request.entries, plan, _result, call, validate_only=request.validate_only
    )
    return AlterClientQuotasResponse(entries=entries)


def error_response(
    request: AlterClientQuotasRequest, error: ApiError, call: Call
) -> Steps[AlterClientQuotasResponse]:
    entries = yield from list_in_steps(_result(each, error) for each in request.entries)
    return AlterClientQuotasResponse(entries=entries)


def _repeated(entries: list[QuotaChanges]) -> Steps[set[Hashable]]:
    groups = yield from group_in_steps(entries, _key)
    repeated: set[Hashable] = set()
    while groups:
        if len(same := groups.pop()) > 1:
            repeated.add(_key(same[0]))
        yield None
    return repeated


def _key(changes: QuotaChanges) -> frozenset[tuple[str, str | None]]:
    return frozenset((part.entity_type, part.entity_name) for part in changes.entity[:_MAX_PARTS])


def _result(changes: QuotaChanges, outcome: object) -> AlteredQuotas:
    return AlteredQuotas(*status_of(outcome), changes.entity)


HANDLER = ApiHandler[AlterClientQuotasRequest, AlterClientQuotasResponse](
    handle, error_response, acl=on_cluster(Operation.ALTER_CONFIGS), is_audited=unless_validate_only
)

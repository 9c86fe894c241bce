"""DescribeClientQuotas lists the quotas of the users and client ids that match (KIP-546)."""

from contextlib import suppress

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_client_quotas import (
    DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
    DescribedQuotas,
    EntityMatch,
    EntityPart,
    QuotaValue,
)
from kbroker.security.acls import Operation
from kbroker.security.quotas import CLIENT, USER
from kbroker.system.steps import Steps, paced

_NAMED, _DEFAULT, _ANY = range(3)


@in_task
async def handle(request: DescribeClientQuotasRequest, call: Call) -> DescribeClientQuotasResponse:
    seen = set()
    for each in request.components:
        if each.entity_type not in (USER, CLIENT, "ip"):
            raise ApiError(Error.UNSUPPORTED_VERSION, "There is no such type of entity.")
        is_sound = _NAMED <= each.match_type <= _ANY and (each.match is None) == bool(
            each.match_type
        )
        if not is_sound or each.entity_type in seen:
            message = "Name each type once, and give a name only for an exact match."
            raise ApiError(Error.INVALID_REQUEST, message)
        seen.add(each.entity_type)
    with suppress(ApiError):
        await call.controller.refresh()
    return await paced(_describe(request, call), call.threads)


def _describe(
    request: DescribeClientQuotasRequest, call: Call
) -> Steps[DescribeClientQuotasResponse]:
    entries, quotas = [], call.image.security.quotas
    for entity in list(quotas):
        is_too_wide = request.strict and len(entity) > len(request.components)
        is_wanted = all(_fits(each, dict(entity)) for each in request.components)
        if is_wanted and not is_too_wide and (rates := quotas.get(entity)):
            parts = [EntityPart(*each) for each in entity]
            entries.append(DescribedQuotas(parts, [QuotaValue(*each) for each in rates.items()]))
        yield None
    return DescribeClientQuotasResponse(entries=entries)


def error_response(
    request: DescribeClientQuotasRequest, error: ApiError, call: Call
) -> DescribeClientQuotasResponse:
    return DescribeClientQuotasResponse(0, error.code, error.message, None)


def _fits(wanted: EntityMatch, entity: dict[str, str | None]) -> bool:
    kind = wanted.entity_type
    return kind in entity and (wanted.match_type == _ANY or entity[kind] == wanted.match)


HANDLER = ApiHandler[DescribeClientQuotasRequest, DescribeClientQuotasResponse](
    handle, error_response, acl=on_cluster(Operation.DESCRIBE_CONFIGS)
)

"""DescribeClientQuotas."""

from contextlib import suppress

from kbroker.api.call import Call
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.describe_client_quotas import (
    DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
    DescribedQuotas,
    EntityMatch,
    EntityPart,
    QuotaValue,
)
from kbroker.security.quotas import CLIENT, USER

_NAMED, _DEFAULT, _ANY = range(3)


async def handle(request: DescribeClientQuotasRequest, call: Call) -> DescribeClientQuotasResponse:
    wanted = {each.entity_type: each for each in request.components}
    for each in request.components:
        if each.entity_type not in (USER, CLIENT, "ip"):
            raise RefusalError(Error.UNSUPPORTED_VERSION, "There is no such type of entity.")
        is_sound = _NAMED <= each.match_type <= _ANY and (each.match is None) == bool(
            each.match_type
        )
        if not is_sound or wanted[each.entity_type] is not each:
            message = "Name each type once, and give a name only for an exact match."
            raise RefusalError(Error.INVALID_REQUEST, message)
    with suppress(RefusalError):
        await call.services.controller.refresh()
    entries = [
        DescribedQuotas(
            [EntityPart(*each) for each in entity], [QuotaValue(*r) for r in rates.items()]
        )
        for entity, rates in call.services.image.rights.quotas.items()
        if all(_fits(each, dict(entity)) for each in request.components)
        and not (request.strict and len(entity) > len(wanted))
    ]
    return DescribeClientQuotasResponse(entries=entries)


def refuse(
    request: DescribeClientQuotasRequest, refusal: RefusalError, call: Call
) -> DescribeClientQuotasResponse:
    return DescribeClientQuotasResponse(0, refusal.code, refusal.message, None)


def _fits(wanted: EntityMatch, entity: dict[str, str | None]) -> bool:
    kind = wanted.entity_type
    return kind in entity and (wanted.match_type == _ANY or entity[kind] == wanted.match)

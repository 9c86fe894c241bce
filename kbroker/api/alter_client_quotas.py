"""AlterClientQuotas."""

from collections import Counter

from kbroker.api.call import Call
from kbroker.controller.access_rules import plan_quotas
from kbroker.controller.image import Image
from kbroker.controller.records import QuotasSet
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
    AlteredQuotas,
    QuotaChanges,
)


async def handle(request: AlterClientQuotasRequest, call: Call) -> AlterClientQuotasResponse:
    counts = Counter(map(_key, request.entries))

    def plan(changes: QuotaChanges, image: Image, plans: list[QuotasSet]) -> QuotasSet:
        if counts[_key(changes)] > 1:
            raise RefusalError(Error.INVALID_REQUEST, "The request names this entity twice.")
        return plan_quotas(changes, image.rights, len(plans))

    outcomes = await call.services.controller.commit_each(
        request.entries, plan, lambda record: [] if request.validate_only else [record]
    )
    return AlterClientQuotasResponse(entries=list(map(_result, request.entries, outcomes)))


def refuse(
    request: AlterClientQuotasRequest, refusal: RefusalError, call: Call
) -> AlterClientQuotasResponse:
    return AlterClientQuotasResponse(entries=[_result(each, refusal) for each in request.entries])


def _key(changes: QuotaChanges) -> frozenset[tuple[str, str | None]]:
    return frozenset((part.entity_type, part.entity_name) for part in changes.entity)


def _result(changes: QuotaChanges, outcome: object) -> AlteredQuotas:
    if isinstance(outcome, RefusalError):
        return AlteredQuotas(outcome.code, outcome.message, changes.entity)
    return AlteredQuotas(Error.NONE, None, changes.entity)

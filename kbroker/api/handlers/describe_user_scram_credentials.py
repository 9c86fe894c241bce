"""DescribeUserScramCredentials lists users' SCRAM mechanisms, and no secrets (KIP-554)."""

from contextlib import suppress

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_user_scram_credentials import (
    DescribedCredential,
    DescribedUser,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
)
from kbroker.security.acls import Operation
from kbroker.security.credentials import SCRAM_CODES, ScramCredential
from kbroker.system.bulk import (
    distinct_in_steps,
    free_in_steps,
    group_in_steps,
    list_in_steps,
    sort_in_steps,
)
from kbroker.system.steps import Steps, paced


@in_task
async def handle(
    request: DescribeUserScramCredentialsRequest, call: Call
) -> DescribeUserScramCredentialsResponse:
    with suppress(ApiError):
        await call.controller.refresh()
    return await paced(_describe_all(request, call), call.threads)


def error_response(
    request: DescribeUserScramCredentialsRequest, error: ApiError, call: Call
) -> Steps[DescribeUserScramCredentialsResponse]:
    results = yield from list_in_steps(
        DescribedUser("", error.code, error.message) for _ in request.users or ()
    )
    return DescribeUserScramCredentialsResponse(0, error.code, error.message, results)


def _describe_all(
    request: DescribeUserScramCredentialsRequest, call: Call
) -> Steps[DescribeUserScramCredentialsResponse]:
    stored, results = call.image.security.credentials, []
    if request.users:
        groups = yield from group_in_steps(request.users, lambda user: user.name)
        for same in groups:
            name = same[0].name
            if len(same) > 1:
                results.append(DescribedUser(name, Error.DUPLICATE_RESOURCE, "It is named twice."))
            elif found := _credentials_of(name, stored):
                results.append(DescribedUser(name, credential_infos=found))
            else:
                why = Error.RESOURCE_NOT_FOUND, "There is no such user."
                results.append(DescribedUser(name, *why))
            yield None
        yield from free_in_steps(groups)
    else:
        names = yield from distinct_in_steps(user for user, _ in list(stored))
        for name in (yield from sort_in_steps(names)):
            if found := _credentials_of(name, stored):  # The user may have gone in a pause.
                results.append(DescribedUser(name, credential_infos=found))
            yield None
    return DescribeUserScramCredentialsResponse(results=results)


def _credentials_of(user: str, stored: dict[tuple[str, str], str]) -> list[DescribedCredential]:
    return [
        DescribedCredential(code, ScramCredential.parse(mechanism, keys).iterations)
        for mechanism, code in SCRAM_CODES.items()
        if (keys := stored.get((user, mechanism)))
    ]


HANDLER = ApiHandler[DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse](
    handle, error_response, acl=on_cluster(Operation.DESCRIBE)
)

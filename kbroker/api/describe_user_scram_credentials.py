"""DescribeUserScramCredentials."""

from collections import Counter
from contextlib import suppress

from kbroker.api.call import Call
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.describe_user_scram_credentials import (
    DescribedCredential,
    DescribedUser,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
)
from kbroker.security.credentials import SCRAM_CODES, Credential


async def handle(
    request: DescribeUserScramCredentialsRequest, call: Call
) -> DescribeUserScramCredentialsResponse:
    with suppress(RefusalError):
        await call.services.controller.refresh()
    stored = call.services.image.rights.credentials
    counts = Counter(each.name for each in request.users or ())
    results = []
    for user in counts or sorted({user for user, _ in stored}):
        found = [
            DescribedCredential(code, Credential.parse(mechanism, keys).iterations)
            for mechanism, code in SCRAM_CODES.items()
            if (keys := stored.get((user, mechanism)))
        ]
        if counts[user] > 1:
            results.append(
                DescribedUser(
                    user,
                    Error.DUPLICATE_RESOURCE,
                    "It is named twice.",
                )
            )
        elif not found:
            results.append(
                DescribedUser(
                    user,
                    Error.RESOURCE_NOT_FOUND,
                    "There is no such user.",
                )
            )
        else:
            results.append(DescribedUser(user, credential_infos=found))
    return DescribeUserScramCredentialsResponse(results=results)


def refuse(
    request: DescribeUserScramCredentialsRequest, refusal: RefusalError, call: Call
) -> DescribeUserScramCredentialsResponse:
    results = [DescribedUser("", refusal.code, refusal.message) for _ in request.users or ()]
    return DescribeUserScramCredentialsResponse(0, refusal.code, refusal.message, results)

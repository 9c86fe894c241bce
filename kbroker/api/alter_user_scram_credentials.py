"""AlterUserScramCredentials."""

from kbroker.api.call import Call
from kbroker.controller.access_rules import plan_credential
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.alter_user_scram_credentials import (
    AlteredUser,
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    CredentialToDelete,
    NewCredential,
)


async def handle(
    request: AlterUserScramCredentialsRequest, call: Call
) -> AlterUserScramCredentialsResponse:
    changes = _by_user(request)
    outcomes = await call.services.controller.commit_each(
        list(changes.values()),
        lambda own, image, plans: plan_credential(own, image.rights, len(plans)),
        lambda record: [record],
    )
    return AlterUserScramCredentialsResponse(results=list(map(_result, changes, outcomes)))


def refuse(
    request: AlterUserScramCredentialsRequest, refusal: RefusalError, call: Call
) -> AlterUserScramCredentialsResponse:
    return AlterUserScramCredentialsResponse(
        results=[_result(user, refusal) for user in sorted(_by_user(request))]
    )


def _by_user(
    request: AlterUserScramCredentialsRequest,
) -> dict[str, list[CredentialToDelete | NewCredential]]:
    changes: dict[str, list[CredentialToDelete | NewCredential]] = {}
    both: list[CredentialToDelete | NewCredential] = [*request.deletions, *request.upsertions]
    for each in both:
        changes.setdefault(each.name, []).append(each)
    return changes


def _result(user: str, outcome: object) -> AlteredUser:
    if isinstance(outcome, RefusalError):
        return AlteredUser(user, outcome.code, outcome.message)
    return AlteredUser(user, Error.NONE, None)

"""AlterUserScramCredentials sets and deletes users' SCRAM credentials (KIP-554)."""

from collections.abc import Iterable
from itertools import chain

from kbroker.api.access_changes import commit_in_parts
from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, in_task, status_of
from kbroker.controller.access_rules import plan_credential
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.alter_user_scram_credentials import (
    AlteredUser,
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    CredentialToDelete,
    NewCredential,
)
from kbroker.security.acls import Operation
from kbroker.system.bulk import free_in_steps, group_in_steps, list_in_steps, sort_in_steps
from kbroker.system.steps import Steps, paced

_Change = CredentialToDelete | NewCredential


@in_task
async def handle(
    request: AlterUserScramCredentialsRequest, call: Call
) -> AlterUserScramCredentialsResponse:
    changes = await paced(_by_user(request), call.threads)
    results = await commit_in_parts(changes, plan_credential, _result, call)
    await paced(free_in_steps(changes), call.threads)
    return AlterUserScramCredentialsResponse(results=results)


def error_response(
    request: AlterUserScramCredentialsRequest, error: ApiError, call: Call
) -> Steps[AlterUserScramCredentialsResponse]:
    changes = yield from _by_user(request)
    changes = yield from sort_in_steps(changes, lambda own: own[0].name)
    results = yield from list_in_steps(_result(own, error) for own in changes)
    yield from free_in_steps(changes)
    return AlterUserScramCredentialsResponse(results=results)


def _by_user(request: AlterUserScramCredentialsRequest) -> Steps[list[list[_Change]]]:
    both: Iterable[_Change] = chain(request.deletions, request.upsertions)
    return group_in_steps(both, lambda change: change.name)


def _result(changes: list[_Change], outcome: object) -> AlteredUser:
    return AlteredUser(changes[0].name, *status_of(outcome))


HANDLER = ApiHandler[AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse](
    handle, error_response, acl=on_cluster(Operation.ALTER), is_audited=always
)

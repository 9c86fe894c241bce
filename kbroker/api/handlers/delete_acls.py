"""DeleteAcls removes the ACLs that match some filters (KIP-140)."""

from dataclasses import astuple

from kbroker.api.access_changes import commit_acls
from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, in_task
from kbroker.api.handlers.describe_acls import require_authorizer
from kbroker.controller.access_rules import matching_acls
from kbroker.controller.records import AccessControlEntryRecord
from kbroker.controller.security_image import SecurityImage
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.delete_acls import (
    DeleteAclsRequest,
    DeleteAclsResponse,
    DeletedAcl,
    DeletedAcls,
)
from kbroker.security.acls import AclFilter, Operation, Permission
from kbroker.system.bulk import list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced

MAX_COMPARISONS = 1_000_000  # Of a filter with an ACL, in one request.


@in_task
async def handle(request: DeleteAclsRequest, call: Call) -> DeleteAclsResponse:
    require_authorizer(call)
    if len(request.filters) * len(call.image.security.acls) > MAX_COMPARISONS:
        raise ApiError(Error.POLICY_VIOLATION, "Send fewer filters at a time.")
    await call.controller.refresh()
    results = []
    matched: list[DeletedAcl] = []
    pacer = Pacer()
    for each in request.filters:
        await pacer.breathe()
        steps = _match(AclFilter(*astuple(each)), call)
        results.append(await paced(steps, call.threads, pacer))
        matched += results[-1].matching_acls
    await commit_acls(matched, _is_allow_acl, _plan_removal, _note_outcome, call)
    return DeleteAclsResponse(filter_results=results)


def error_response(
    request: DeleteAclsRequest, error: ApiError, call: Call
) -> Steps[DeleteAclsResponse]:
    results = yield from list_in_steps(
        DeletedAcls(error.code, error.message) for _ in request.filters
    )
    return DeleteAclsResponse(filter_results=results)


def _match(wanted: AclFilter, call: Call) -> Steps[DeletedAcls]:
    try:
        acls = yield from matching_acls(wanted, call.image.security)
    except ApiError as error:
        return DeletedAcls(error.code, error.message)
    matched = yield from list_in_steps(DeletedAcl(Error.NONE, None, *acl) for acl in acls)
    return DeletedAcls(Error.NONE, None, matched)


def _is_allow_acl(matched: DeletedAcl) -> bool:
    return matched.permission_type == Permission.ALLOW


def _plan_removal(
    matched: DeletedAcl, _security: SecurityImage, _planned: int
) -> AccessControlEntryRecord:
    _, _, *rule = astuple(matched)
    return AccessControlEntryRecord(rule, False)


def _note_outcome(matched: DeletedAcl, outcome: object) -> None:
    if isinstance(outcome, ApiError):
        matched.error_code, matched.error_message = outcome.code, outcome.message


HANDLER = ApiHandler[DeleteAclsRequest, DeleteAclsResponse](
    handle,
    error_response,
    acl=on_cluster(Operation.ALTER),
    duplicate_keys=lambda r: map(repr, r.filters),
    is_audited=always,
)

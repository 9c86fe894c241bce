"""DeleteAcls."""

from dataclasses import astuple

from kbroker.api.call import Call
from kbroker.api.describe_acls import require_authorizer
from kbroker.controller.access_rules import matching
from kbroker.controller.records import AclSet
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.delete_acls import (
    DeleteAclsRequest,
    DeleteAclsResponse,
    DeletedAcl,
    DeletedAcls,
)
from kbroker.security.acls import Acl, AclFilter

MAX_COMPARISONS = 1_000_000  # Of a filter with an ACL, in one request.


async def handle(request: DeleteAclsRequest, call: Call) -> DeleteAclsResponse:
    require_authorizer(call)
    if len(request.filters) * len(call.services.image.rights.acls) > MAX_COMPARISONS:
        raise RefusalError(Error.POLICY_VIOLATION, "Send fewer filters at a time.")
    outcomes = await call.services.controller.commit_each(
        [AclFilter(*astuple(each)) for each in request.filters],
        lambda wanted, image, _: matching(wanted, image.rights),
        lambda acls: [AclSet(list(acl), False) for acl in acls],
    )
    return DeleteAclsResponse(filter_results=list(map(_result, outcomes)))


def refuse(request: DeleteAclsRequest, refusal: RefusalError, call: Call) -> DeleteAclsResponse:
    return DeleteAclsResponse(filter_results=[_result(refusal) for _ in request.filters])


def _result(outcome: list[Acl] | RefusalError) -> DeletedAcls:
    if isinstance(outcome, RefusalError):
        return DeletedAcls(outcome.code, outcome.message)
    return DeletedAcls(Error.NONE, None, [DeletedAcl(Error.NONE, None, *acl) for acl in outcome])

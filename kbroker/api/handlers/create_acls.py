"""CreateAcls adds ACLs (KIP-140)."""

from dataclasses import astuple

from kbroker.api.access_changes import commit_acls
from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, in_task
from kbroker.api.handlers.describe_acls import require_authorizer
from kbroker.controller.access_rules import plan_acl
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.create_acls import CreateAclsRequest, CreateAclsResponse, CreatedAcl
from kbroker.security.acls import Acl, Operation, Permission
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps


@in_task
async def handle(request: CreateAclsRequest, call: Call) -> CreateAclsResponse:
    require_authorizer(call)
    results = await commit_acls(
        request.creations,
        lambda creation: creation.permission_type == Permission.DENY,
        lambda creation, security, planned: plan_acl(Acl(*astuple(creation)), security, planned),
        _result,
        call,
    )
    return CreateAclsResponse(results=results)


def error_response(
    request: CreateAclsRequest, error: ApiError, call: Call
) -> Steps[CreateAclsResponse]:
    results = yield from list_in_steps(_result(each, error) for each in request.creations)
    return CreateAclsResponse(results=results)


def _result(_creation: object, outcome: object) -> CreatedAcl:
    if isinstance(outcome, ApiError):
        return CreatedAcl(outcome.code, outcome.message)
    return CreatedAcl()


HANDLER = ApiHandler[CreateAclsRequest, CreateAclsResponse](
    handle, error_response, acl=on_cluster(Operation.ALTER), is_audited=always
)

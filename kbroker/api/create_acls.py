"""CreateAcls."""

from dataclasses import astuple

from kbroker.api.call import Call
from kbroker.api.describe_acls import require_authorizer
from kbroker.controller.access_rules import plan_acl
from kbroker.protocol.errors import RefusalError
from kbroker.protocol.messages.create_acls import CreateAclsRequest, CreateAclsResponse, CreatedAcl
from kbroker.security.acls import Acl


async def handle(request: CreateAclsRequest, call: Call) -> CreateAclsResponse:
    require_authorizer(call)
    outcomes = await call.services.controller.commit_each(
        [Acl(*astuple(each)) for each in request.creations],
        lambda acl, image, plans: plan_acl(acl, image.rights, len(plans)),
        lambda record: [record],
    )
    return CreateAclsResponse(results=list(map(_result, outcomes)))


def refuse(request: CreateAclsRequest, refusal: RefusalError, call: Call) -> CreateAclsResponse:
    return CreateAclsResponse(results=[_result(refusal) for _ in request.creations])


def _result(outcome: object) -> CreatedAcl:
    if isinstance(outcome, RefusalError):
        return CreatedAcl(outcome.code, outcome.message)
    return CreatedAcl()

"""DescribeAcls lists the ACLs that match a filter (KIP-140)."""

from contextlib import suppress
from dataclasses import astuple

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_and_message, in_task
from kbroker.controller.access_rules import matching_acls
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_acls import (
    AclsOfResource,
    DescribeAclsRequest,
    DescribeAclsResponse,
    DescribedAcl,
)
from kbroker.security.acls import AclFilter, Operation
from kbroker.system.bulk import free_in_steps, group_in_steps, list_in_steps
from kbroker.system.steps import Steps, paced


@in_task
async def handle(request: DescribeAclsRequest, call: Call) -> DescribeAclsResponse:
    require_authorizer(call)
    with suppress(ApiError):  # Without the store, list the ACLs that are in force here.
        await call.controller.refresh()
    return await paced(_describe(AclFilter(*astuple(request)), call), call.threads)


def _describe(wanted: AclFilter, call: Call) -> Steps[DescribeAclsResponse]:
    response = DescribeAclsResponse()
    found = yield from matching_acls(wanted, call.image.security)
    groups = yield from group_in_steps(found, lambda acl: acl[:3])
    for acls in groups:
        described = yield from list_in_steps(DescribedAcl(*acl[3:]) for acl in acls)
        response.resources.append(AclsOfResource(*acls[0][:3], described))
        yield None
    yield from free_in_steps(groups)
    return response


def require_authorizer(call: Call) -> None:
    if not call.config.authorizer:
        raise ApiError(Error.SECURITY_DISABLED, "The broker has no authorizer.class.name.")


HANDLER = ApiHandler[DescribeAclsRequest, DescribeAclsResponse](
    handle, code_and_message(DescribeAclsResponse), acl=on_cluster(Operation.DESCRIBE)
)

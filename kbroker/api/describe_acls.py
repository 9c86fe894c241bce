"""DescribeAcls."""

from contextlib import suppress
from dataclasses import astuple

from kbroker.api.call import Call
from kbroker.controller.access_rules import matching
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.describe_acls import (
    AclsOfResource,
    DescribeAclsRequest,
    DescribeAclsResponse,
    DescribedAcl,
)
from kbroker.security.acls import AclFilter


async def handle(request: DescribeAclsRequest, call: Call) -> DescribeAclsResponse:
    require_authorizer(call)
    with suppress(RefusalError):  # While the store is away, the rules that are in force here.
        await call.services.controller.refresh()
    resources: dict[tuple[int, str, int], AclsOfResource] = {}
    for acl in matching(AclFilter(*astuple(request)), call.services.image.rights):
        resources.setdefault(acl[:3], AclsOfResource(*acl[:3])).acls.append(DescribedAcl(*acl[3:]))
    return DescribeAclsResponse(resources=list(resources.values()))


def refuse(request: DescribeAclsRequest, refusal: RefusalError, call: Call) -> DescribeAclsResponse:
    return DescribeAclsResponse(0, refusal.code, refusal.message)


def require_authorizer(call: Call) -> None:
    if not call.services.config.authorizer:
        raise RefusalError(Error.SECURITY_DISABLED, "The broker has no authorizer.class.name.")

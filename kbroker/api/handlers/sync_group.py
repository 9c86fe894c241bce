"""SyncGroup takes the leader's assignment, and gives each classic member its part."""

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, code_only
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from kbroker.security.acls import Operation

_PROTOCOL_REQUIRED_SINCE = 5


def handle(request: SyncGroupRequest, call: Call) -> Outcome[SyncGroupResponse]:
    lacks_protocol = request.protocol_type is None or request.protocol_name is None
    if lacks_protocol and call.version >= _PROTOCOL_REQUIRED_SINCE:
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)
    return call.defer(call.groups.group_of_member(request.group_id).sync(request))


HANDLER = ApiHandler[SyncGroupRequest, SyncGroupResponse](
    handle, code_only(SyncGroupResponse), acl=on_group(Operation.READ)
)

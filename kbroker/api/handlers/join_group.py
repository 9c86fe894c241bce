"""JoinGroup adds a classic member to a group, or takes it through a rebalance."""

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.group_coordinator.group import failed_join
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from kbroker.security.acls import Operation
from kbroker.security.authorizer import DENIALS


def handle(request: JoinGroupRequest, call: Call) -> Outcome[JoinGroupResponse]:
    config = call.config
    if not request.group_id:
        raise ApiError(Error.INVALID_GROUP_ID)
    timeout_ms = request.session_timeout_ms
    if not config.min_session_timeout_ms <= timeout_ms <= config.max_session_timeout_ms:
        raise ApiError(Error.INVALID_SESSION_TIMEOUT)
    if call.version == 0:
        request.rebalance_timeout_ms = timeout_ms
    return call.defer(
        call.groups.join_group(request, call.version, call.client, call.authorizer.may_see)
    )


def error_response(request: JoinGroupRequest, error: ApiError, call: Call) -> JoinGroupResponse:
    return failed_join(error.code, "" if error.code in DENIALS else request.member_id)


HANDLER = ApiHandler[JoinGroupRequest, JoinGroupResponse](
    handle, error_response, acl=on_group(Operation.READ)
)

"""ShareAcknowledge: accepts, releases, rejects or renews acquired records (KIP-932)."""

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, code_and_message
from kbroker.api.share_requests import Acknowledgements, group_and_member, leader_if_moved
from kbroker.protocol.messages.share_acknowledge import (
    AcknowledgedPartition,
    AcknowledgedTopic,
    ShareAcknowledgeRequest,
    ShareAcknowledgeResponse,
)
from kbroker.security.acls import Operation
from kbroker.share.share_sessions import CLOSING
from kbroker.system.steps import Steps


def handle(
    request: ShareAcknowledgeRequest, call: Call
) -> Steps[Outcome[ShareAcknowledgeResponse]]:
    sessions, epoch = call.shares.sessions, request.share_session_epoch
    session = sessions.resume(*group_and_member(request.group_id, request.member_id), epoch)
    acknowledgements = Acknowledgements()
    yield from acknowledgements.apply(session, request.topics, request.is_renew_ack, call)
    if epoch == CLOSING:
        sessions.end(session)

    def respond() -> ShareAcknowledgeResponse:
        lock_ms = call.groups.configs.of(session.group_id).lock_ms
        response = ShareAcknowledgeResponse(acquisition_lock_timeout_ms=lock_ms)
        topics: dict[bytes, list[AcknowledgedPartition]] = {}
        for key, code, message in acknowledgements.outcomes():
            leader = leader_if_moved(key, code, response.node_endpoints, call)
            topics.setdefault(key[0], []).append(
                AcknowledgedPartition(key[1], code, message, leader)
            )
        response.responses = [AcknowledgedTopic(*each) for each in topics.items()]
        return response

    return call.defer(acknowledgements.when_persisted(respond))


HANDLER = ApiHandler[ShareAcknowledgeRequest, ShareAcknowledgeResponse](
    handle, code_and_message(ShareAcknowledgeResponse), acl=on_group(Operation.READ)
)

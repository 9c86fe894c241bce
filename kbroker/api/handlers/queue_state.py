"""QueueState: kbroker's own API, by which a leader reads and writes share-partition state."""

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, code_and_message
from kbroker.protocol.messages.queue_state import QueueStateRequest, QueueStateResponse
from kbroker.security.acls import Operation
from kbroker.share.persister import serve


def handle(request: QueueStateRequest, call: Call) -> Outcome[QueueStateResponse]:
    return call.defer(serve(call.groups, request))


HANDLER = ApiHandler[QueueStateRequest, QueueStateResponse](
    handle, code_and_message(QueueStateResponse), acl=on_cluster(Operation.CLUSTER_ACTION)
)

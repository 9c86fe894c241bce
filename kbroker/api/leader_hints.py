"""Leader hints tell a client that came to the wrong broker where the leader is (KIP-951)."""

from kbroker.api.call import Call
from kbroker.protocol.messages.common import LeaderIdAndEpoch, NodeEndpoint


def name_leader(
    topic: str | bytes, index: int, endpoints: list[NodeEndpoint], call: Call
) -> LeaderIdAndEpoch:
    """Adds the leader to the reply's `endpoints`."""
    image = call.image
    state = image.state_of(topic, index)
    if state is None or not (address := call.endpoints().get(state.leader)):
        return LeaderIdAndEpoch()
    endpoint = NodeEndpoint(state.leader, *address, image.brokers[state.leader].rack)
    if endpoint not in endpoints:
        endpoints.append(endpoint)
    return LeaderIdAndEpoch(state.leader, state.leader_epoch)

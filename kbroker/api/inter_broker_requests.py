"""Tells the requests of another broker from those of clients."""

from kbroker.api.call import Call
from kbroker.security.acls import Operation, Resource


def is_other_broker(call: Call) -> bool:
    """A client id proves nothing, so the caller must also have the inter-broker listener and
    CLUSTER_ACTION. With those it could pose as a follower too."""
    config = call.config
    others = (node for node in call.image.brokers if node != config.node_id)
    return (
        call.peer.listener_name == config.peer_listener
        and not call.authorizer.via
        and call.authorizer.may(Operation.CLUSTER_ACTION, Resource.CLUSTER)
        and any(call.client_id == f"kbroker-{node}" for node in others)
    )

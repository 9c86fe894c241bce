"""AbortTransaction, kbroker's own API. Its calls are not retried, since a repeat would report that
the transaction had ended by itself."""

from kbroker.protocol.messages.abort_transaction import AbortTransactionRequest
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import check
from kbroker.rpc.router import TopicPartition

_TRANSACTION_KEY = 1


async def abort(
    cluster: ClusterClient, transactional_id: str, producer: tuple[int, int], started_ms: int
) -> None:
    """Has the coordinator abort it in every partition, and fence its producer."""
    doing = f"abort {transactional_id!r}"
    found = await cluster.call(FindCoordinatorRequest(transactional_id, _TRANSACTION_KEY))
    check(found.error_code, doing, "its coordinator cannot be found")
    await cluster.metadata([])
    request = AbortTransactionRequest(*producer, transactional_id, started_ms)
    reply = await (await cluster.broker(found.node_id)).call(request)
    check(reply.error_code, doing, reply.error_message)


async def abort_hanging(
    cluster: ClusterClient, key: TopicPartition, producer: tuple[int, int], first_offset: int
) -> None:
    await cluster.topics([key[0]])
    request = AbortTransactionRequest(*producer, None, -1, *key, first_offset)
    (reply,) = await cluster.ask_leaders([key], lambda _: request)
    check(reply.error_code, f"abort the transaction in {key[0]}-{key[1]}", reply.error_message)

"""The producer with a transactional id, for a broker's own use. It follows KIP-890: a write
adds its partition to the transaction, and each commit bumps the epoch."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import zip_longest

from kbroker.controller.image import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.end_txn import EndTxnRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.txn_offset_commit import TxnCommitTopic, TxnOffsetCommitRequest
from kbroker.protocol.records import Record
from kbroker.rpc.errors import BrokerError, ClientError, check
from kbroker.rpc.internal_client import InternalClient
from kbroker.rpc.producer import Producer, in_batches
from kbroker.rpc.retry import T, retry

_BUSY = Error.CONCURRENT_TRANSACTIONS, Error.UNSTABLE_OFFSET_COMMIT
_BUSY_DELAYS_MS = 2, 5, 20, 50, 100


class TransactionalProducer(Producer):
    """After a `ClientError`, call `init_transactions` again. `doing` words that error."""

    transactional_id: str

    def __init__(self, brokers: InternalClient, transactional_id: str) -> None:
        super().__init__(brokers)
        self.transactional_id = transactional_id
        self._brokers = brokers

    async def init_transactions(self, timeout_ms: int) -> None:
        """Fences earlier producers with this transactional id, and ends their transaction."""
        request = InitProducerIdRequest(self.transactional_id, timeout_ms)
        await self._bump_epoch(request, "begin a transaction")

    async def send_all(
        self, topic: str, records: Mapping[int, list[Record]], max_bytes: int
    ) -> None:
        """Each partition has one batch in flight at a time."""

        async def attempt(batches: dict[int, list[Record]]) -> None:
            for each in await self.send(topic, batches):
                check(each.error_code, f"write to {topic}-{each.index}", each.error_message)

        for row in zip_longest(*(in_batches(each, max_bytes) for each in records.values())):
            batches = {index: batch for index, batch in zip(records, row, strict=True) if batch}
            await retry_while_busy(partial(attempt, batches))

    async def send_offsets(self, group_id: str, offsets: TxnCommitTopic, doing: str) -> None:
        request = TxnOffsetCommitRequest(
            self.transactional_id, group_id, self.id, self.epoch, topics=[offsets]
        )

        async def attempt() -> None:
            reply = await self._brokers.ask_coordinator(OFFSETS_TOPIC, group_id, request)
            for each in reply.topics[0].partitions:
                check(each.error_code, doing)

        await retry_while_busy(attempt)

    async def commit_transaction(self, doing: str) -> None:
        request = EndTxnRequest(self.transactional_id, self.id, self.epoch, committed=True)
        await self._bump_epoch(request, doing)

    async def _bump_epoch(self, request: object, doing: str) -> None:
        async def attempt() -> None:
            key = self.transactional_id
            reply = await self._brokers.ask_coordinator(TRANSACTIONS_TOPIC, key, request)
            check(reply.error_code, doing)
            self.set_id(reply.producer_id, reply.producer_epoch)

        await retry_while_busy(attempt)


async def retry_while_busy(attempt: Callable[[], Awaitable[T]]) -> T:
    """The previous transaction's markers may still be on their way."""
    return await retry(attempt, _BUSY_DELAYS_MS, _is_busy)


def _is_busy(error: ClientError) -> bool:
    return isinstance(error, BrokerError) and error.code in _BUSY

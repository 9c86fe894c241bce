"""The hooks by which an extension takes part in writes, retention and leadership."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from kbroker.config.topic import TopicConfig
from kbroker.protocol.batch import BatchHeader
from kbroker.security.authorizer import Authorizer
from kbroker.system.steps import Steps


class BatchCheck(Protocol):
    """Checks each batch that is produced to a topic. Both methods refuse it with `ApiError`."""

    def check_records(self, config: TopicConfig, header: BatchHeader, body: bytes) -> Steps[None]:
        """Gets the decompressed records, after Kafka's own validation has passed them. It may
        wait with `awaiting`, and the connection's later requests then wait too."""

    def check_append(
        self,
        topic: str,
        header: BatchHeader,
        transactional_id: str | None,
        authorizer: Authorizer | None,
    ) -> None:
        """Runs with no pause before the append. The broker's own writes have no authorizer."""


@runtime_checkable
class QuickBatchCheck(BatchCheck, Protocol):
    """A check with which ordinary batches are still joined in runs."""

    def passes_at_once(self, batch: bytes, record_count: int) -> bool:
        """Gets a valid, uncompressed batch. Only after False are the other methods called."""


# Returns the check for a topic with this name and these settings, if it needs one.
BatchCheckSelector = Callable[[str, TopicConfig], BatchCheck | None]

"""The hooks by which an extension takes part in writes, retention and leadership."""

from collections.abc import Callable
from typing import Protocol

from kbroker.config.topic import TopicConfig
from kbroker.protocol.batch import BatchHeader
from kbroker.security.authorizer import Authorizer
from kbroker.system.steps import Steps


class BatchCheck(Protocol):
    """Checks each batch that is produced to a topic. Both methods refuse it with `ApiError`."""

    def check_records(self, config: TopicConfig, header: BatchHeader, body: bytes) -> Steps[None]:
        """Gets the decompressed records, after Kafka's own validation has passed them."""

    def check_append(
        self,
        topic: str,
        header: BatchHeader,
        transactional_id: str | None,
        authorizer: Authorizer | None,
    ) -> None:
        """Runs with no pause before the append. The broker's own writes have no authorizer."""


# Returns the check for a topic with these settings, if such a topic needs one.
BatchCheckSelector = Callable[[TopicConfig], BatchCheck | None]

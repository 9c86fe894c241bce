"""Producer ids, reserved in blocks so that none is given out twice, even after a restart."""

from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.records import MetadataRecord, ProducerIdsRecord
from kbroker.protocol.errors import ApiError, Error

_BLOCK_SIZE = 1000


class ProducerIdManager:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._reserved = range(0)

    async def take(self) -> int:
        while not self._reserved:
            try:
                await self.reserve()
            except ApiError as error:
                if error.code != Error.REQUEST_TIMED_OUT:
                    raise
                # Clients retry after this error.
                raise ApiError(Error.COORDINATOR_LOAD_IN_PROGRESS, error.message) from None
        producer_id, self._reserved = self._reserved[0], self._reserved[1:]
        return producer_id

    async def reserve(self) -> None:
        """Reserves a block, unless the current block has ids left."""
        block = range(0)

        def decide(image: MetadataImage) -> list[MetadataRecord]:
            nonlocal block
            if self._reserved:  # Another request reserved some while this one queued.
                block = range(0)
                return []
            block = range(image.next_producer_id, image.next_producer_id + _BLOCK_SIZE)
            return [ProducerIdsRecord(block.stop)]

        await self._controller.commit(decide)
        self._reserved = block or self._reserved

"""The persister (KIP-932): a share-partition's state, kept by its group's coordinator."""

import asyncio
from dataclasses import dataclass

from kbroker.controller.image import OFFSETS_TOPIC, MetadataImage
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.group_coordinator.share.partition_states import claim_or_store
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.queue_state import QueueStateRequest, QueueStateResponse
from kbroker.rpc.coordinator_lookup import coordinator_of
from kbroker.rpc.errors import ClientError
from kbroker.rpc.internal_client import InternalClient

# After these errors another leader owns the state, or it is deleted. Any other is retriable.
FATAL_ERRORS = {
    Error.FENCED_LEADER_EPOCH,
    Error.FENCED_STATE_EPOCH,
    Error.GROUP_ID_NOT_FOUND,
    Error.UNKNOWN_TOPIC_OR_PARTITION,
}


def serve(
    groups: GroupCoordinator, request: QueueStateRequest
) -> QueueStateResponse | asyncio.Future[QueueStateResponse]:
    shard = groups.shard_of(request.group_id)
    shard.log.check_replicas()
    return shard.log.reply(claim_or_store(shard.share_group(request.group_id), request))


@dataclass(eq=False)
class Persister:
    """Reads and writes share-partition state at the coordinator. Errors come back as codes."""

    _node_id: int
    _image: MetadataImage
    _groups: GroupCoordinator
    _brokers: InternalClient

    async def ask(self, request: QueueStateRequest) -> QueueStateResponse:
        if (state := coordinator_of(self._image, OFFSETS_TOPIC, request.group_id)) is None:
            return QueueStateResponse(Error.GROUP_ID_NOT_FOUND)
        try:
            if state.leader != self._node_id:
                remote: QueueStateResponse = await self._brokers.ask(state.leader, request)
                return remote
            response = serve(self._groups, request)
            return await response if isinstance(response, asyncio.Future) else response
        except ApiError as error:
            return QueueStateResponse(error.code, error.message)
        except ClientError as error:
            return QueueStateResponse(Error.COORDINATOR_NOT_AVAILABLE, str(error))

"""AlterReplicaLogDirs (KIP-113) moves nothing, because a broker has only one log directory."""

from collections.abc import Callable

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.alter_replica_log_dirs import (
    AlterReplicaLogDirsRequest,
    AlterReplicaLogDirsResponse,
    MovedReplicas,
)
from kbroker.protocol.messages.common import PartitionError
from kbroker.security.acls import Operation
from kbroker.system.steps import Steps


def handle(request: AlterReplicaLogDirsRequest, call: Call) -> Steps[AlterReplicaLogDirsResponse]:
    def outcome(path: str, topic: str, index: int) -> Error:
        if path != call.replicas.logs.directory.printable_path:
            return Error.LOG_DIR_NOT_FOUND
        if not call.image.has_partition(topic, index):
            return Error.UNKNOWN_TOPIC_OR_PARTITION
        partitions = call.replicas.of_topic(topic)
        is_here = index < len(partitions) and partitions[index].is_hosted
        return Error.NONE if is_here else Error.REPLICA_NOT_AVAILABLE

    return _respond(request, outcome)


def error_response(
    request: AlterReplicaLogDirsRequest, error: ApiError, call: Call
) -> Steps[AlterReplicaLogDirsResponse]:
    return _respond(request, lambda *_: error.code)


def _respond(
    request: AlterReplicaLogDirsRequest, outcome: Callable[[str, str, int], Error]
) -> Steps[AlterReplicaLogDirsResponse]:
    results = []
    for folder in request.dirs:
        for topic in folder.topics:
            errors = []
            for index in topic.partitions:
                errors.append(PartitionError(index, outcome(folder.path, topic.name, index)))
                yield None
            results.append(MovedReplicas(topic.name, errors))
            yield None
        yield None
    return AlterReplicaLogDirsResponse(results=results)


HANDLER = ApiHandler[AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse](
    handle, error_response, acl=on_cluster(Operation.ALTER)
)

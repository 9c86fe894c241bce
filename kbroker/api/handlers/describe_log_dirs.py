"""DescribeLogDirs gives the size of each replica, and the disk's free space (KIP-113)."""

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_log_dirs import (
    DescribedLogDir,
    DescribeLogDirsRequest,
    DescribeLogDirsResponse,
    PartitionLog,
    TopicLogs,
)
from kbroker.security.acls import Operation
from kbroker.security.authorizer import DENIALS
from kbroker.system.steps import Steps

_TOP_LEVEL_ERROR_SINCE = 3


def handle(request: DescribeLogDirsRequest, call: Call) -> Steps[DescribeLogDirsResponse]:
    directory = call.replicas.logs.directory
    try:
        space = directory.space()
    except OSError:
        unreadable = DescribedLogDir(Error.KAFKA_STORAGE_ERROR, directory.printable_path)
        return DescribeLogDirsResponse(results=[unreadable])
    wanted = set()
    for topic in request.topics or ():
        for index in topic.partitions:
            if call.image.has_partition(topic.topic, index):
                wanted.add((topic.topic, index))
            yield None
        yield None
    topics: dict[str, TopicLogs] = {}
    for partition in call.replicas:
        is_wanted = request.topics is None or (partition.topic, partition.index) in wanted
        if is_wanted and partition.is_hosted:  # It may have moved away in a pause.
            logs = topics.setdefault(partition.topic, TopicLogs(partition.topic))
            logs.partitions.append(PartitionLog(partition.index, partition.log.size_bytes))
        yield None
    described = DescribedLogDir(Error.NONE, directory.printable_path, list(topics.values()), *space)
    return DescribeLogDirsResponse(results=[described])


def error_response(
    request: DescribeLogDirsRequest, error: ApiError, call: Call
) -> DescribeLogDirsResponse:
    if call.version >= _TOP_LEVEL_ERROR_SINCE or error.code in DENIALS:
        return DescribeLogDirsResponse(error_code=error.code)
    return DescribeLogDirsResponse(results=[DescribedLogDir(error.code)])


HANDLER = ApiHandler[DescribeLogDirsRequest, DescribeLogDirsResponse](
    handle, error_response, acl=on_cluster(Operation.DESCRIBE)
)

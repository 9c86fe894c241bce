"""DescribeLogDirs."""

from kbroker.api.call import Call
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.describe_log_dirs import (
    DescribedLogDir,
    DescribeLogDirsRequest,
    DescribeLogDirsResponse,
    PartitionLog,
    TopicLogs,
)
from kbroker.security.access import DENIALS

_TOP_LEVEL_ERROR_SINCE = 3


def handle(request: DescribeLogDirsRequest, call: Call) -> DescribeLogDirsResponse:
    directory = call.services.directory
    try:
        space = directory.space()
    except OSError:
        unreadable = DescribedLogDir(Error.KAFKA_STORAGE_ERROR, directory.printable_path)
        return DescribeLogDirsResponse(results=[unreadable])
    wanted = {(each.topic, index) for each in request.topics or [] for index in each.partitions}
    topics: dict[str, TopicLogs] = {}
    for partition in call.services.replicas:
        if request.topics is None or (partition.topic, partition.index) in wanted:
            logs = topics.setdefault(partition.topic, TopicLogs(partition.topic))
            logs.partitions.append(PartitionLog(partition.index, partition.log.size_bytes))
    described = DescribedLogDir(Error.NONE, directory.printable_path, list(topics.values()), *space)
    return DescribeLogDirsResponse(results=[described])


def refuse(
    request: DescribeLogDirsRequest, refusal: RefusalError, call: Call
) -> DescribeLogDirsResponse:
    if call.version >= _TOP_LEVEL_ERROR_SINCE or refusal.code in DENIALS:
        return DescribeLogDirsResponse(error_code=refusal.code)
    return DescribeLogDirsResponse(results=[DescribedLogDir(refusal.code)])

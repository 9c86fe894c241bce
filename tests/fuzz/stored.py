"""Files as a broker writes them, for the fuzz targets to damage."""

import tempfile
from functools import cache
from pathlib import Path

from tests.support.secured import add_user
from tests.support.stored_topic import StoredTopic
from tests.support.transactional import Transactor

RECORDS = 16


@cache
def _data_directory():
    configs = {"segment.ms": 5, "index.interval.bytes": 1}
    with tempfile.TemporaryDirectory() as folder:
        with StoredTopic(Path(folder), configs, "os") as topic:
            add_user(topic.wire, "ann")
            writer = Transactor(topic)
            for number in range(RECORDS // 2):
                writer.write(b"value")
                writer.end(is_commit=number % 2 == 0)
                topic.advance(2)
        files = sorted(topic.node.data_dir.glob("*/*"))
        return {(path.parent.name, path.name): path.read_bytes() for path in files}


def stored_files(folder):
    files = {name: data for (parent, name), data in _data_directory().items() if parent == folder}
    return files | (
        {"log-start-offset": b"0\n", "cleaner-offset": b"0\n"} if folder == "t-0" else {}
    )

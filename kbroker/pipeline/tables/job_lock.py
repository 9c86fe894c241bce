"""Keeps a second job away from a table in a local folder, where Delta's commits are not atomic
between processes. On other file systems they are, and the sequence in the log fences a job."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.hadoop_paths import HadoopPath

LOCK_FILE = "_kbroker.lock"  # Delta's readers and its vacuum pass over such a name.


@contextmanager
def locked(place: HadoopPath) -> Iterator[None]:
    with ExitStack() as stack:
        if place.uri.startswith("file:"):
            folder = Path(str(place))
            try:
                folder.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(open(folder / LOCK_FILE, "a"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise another_job(place) from None
            except OSError as error:
                raise PipelineError(f"Cannot write to {place}: {error.strerror}") from None
        yield


def another_job(place: HadoopPath) -> PipelineError:
    return PipelineError(f"Another job is writing to {place}: run one job for each table")

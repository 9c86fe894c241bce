"""A log in which Spark lists the files of each micro-batch, by their absolute paths.

A stream's sink keeps one in `_spark_metadata`, and a stream that reads files keeps one in its
checkpoint. Each batch has a file of JSON lines, and a `.compact` one includes all earlier batches.
"""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError

from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import root_cause
from kbroker.pipeline.hadoop_paths import HadoopPath

_VERSION = "v1"
_RELOCATED = ".relocated"  # A whole new text, which is about to replace the file of that name.
_BATCH_FILE = re.compile(r"(\d+)(?:\.compact)?(?:\.relocated)?")
_DEPTH = 3  # A topic's folder, a date's folder and the file.


class Listing(NamedTuple):
    last_batch: int  # -1 before the first.
    sizes: dict[str, int]  # By each file's path within the folder of the data.
    is_in_place: bool  # Whether the absolute paths lead into that folder.


def name_within(url: str) -> str:
    return unquote("/".join(url.split("/")[-_DEPTH:]))


class FileLog:
    def __init__(self, place: HadoopPath, data: HadoopPath) -> None:
        self.place = place
        self._data = data

    def read(self) -> Listing:
        files = self._batch_files()
        last = max(files, default=-1)
        first = max((batch for batch, name in files.items() if ".compact" in name), default=0)
        entries = []
        for batch in range(first, last + 1):
            if batch not in files:
                raise PipelineError(f"{self.place} lacks batch {batch}: restore it from a copy")
            entries += self._entries(files[batch])
        roots = {entry["path"].rsplit("/", _DEPTH)[0] for entry in entries}
        is_in_place = not roots or roots == {self._data.url()}
        return Listing(
            last,
            {name_within(entry["path"]): entry.get("size", 0) for entry in entries},
            is_in_place and not any(name.endswith(_RELOCATED) for name in files.values()),
        )

    def relocate(self) -> None:
        """Points the paths at the folder where the data is now. After a kill, the next call
        finishes the work: the batches that `read` looks at come last."""
        if self.read().is_in_place:
            return
        root = self._data.url()
        for _, name in sorted(self._batch_files().items()):
            if name.endswith(_RELOCATED):
                name = name.removesuffix(_RELOCATED)
                self._replace(name)
            entries = self._entries(name)
            moved = [
                entry | {"path": "/".join([root, *entry["path"].split("/")[-_DEPTH:]])}
                for entry in entries
            ]
            if moved != entries:
                text = "\n".join([_VERSION, *map(json.dumps, moved)])
                (self.place / (name + _RELOCATED)).write(text.encode())
                self._replace(name)

    def _replace(self, name: str) -> None:
        """In two steps, since not every file system can replace a file."""
        (self.place / name).remove()
        (self.place / (name + _RELOCATED)).rename(self.place / name)

    def _batch_files(self) -> dict[int, str]:
        """The names are sorted, so a relocated text wins."""
        matches = map(_BATCH_FILE.fullmatch, self.place.names())
        return {int(match[1]): match[0] for match in matches if match}

    def _entries(self, name: str) -> list[dict[str, Any]]:
        file = self.place / name
        try:
            version, *lines = file.read().splitlines()
            entries = [json.loads(line) for line in lines]
            if version.decode() == _VERSION and all(e["path"].count("/") > _DEPTH for e in entries):
                return entries
        except Py4JJavaError as error:
            raise PipelineError(f"{file} cannot be read: {root_cause(error)}") from error
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise PipelineError(f"{file} is damaged: restore it from a copy")

"""Small files and listings at any Hadoop URI."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, cast

from pyspark.sql import SparkSession

PathLike = str | os.PathLike[str]
_HIDDEN = ("_", ".")


def _escaped(path: str) -> str:
    return "".join(f"\\{char}" if char in "\\*?[]{}" else char for char in path)


def _tail(path: str, pattern: str) -> str:
    return "/".join(path.split("/")[-1 - pattern.count("/") :])


class HadoopPath:
    def __init__(self, spark: SparkSession, path: PathLike) -> None:
        self._spark = spark
        self._java = cast(Any, spark._jvm)
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()
        given = self._java.org.apache.hadoop.fs.Path(os.fspath(path))
        self._files = given.getFileSystem(self._conf)
        self._path = self._files.makeQualified(given)
        self.uri: str = self._path.toString()

    def __str__(self) -> str:
        return self.uri.removeprefix("file:")

    def __truediv__(self, name: str) -> Self:
        return type(self)(self._spark, f"{self.uri}/{name}")

    @property
    def literal(self) -> str:
        """The path with glob characters escaped, since Spark's readers take it for a pattern."""
        return _escaped(self.uri)

    def literal_of(self, name: str) -> str:
        return _escaped(f"{self.uri}/{name}")

    def url(self) -> str:
        """The path as Spark spells it in its logs. It must exist."""
        return str(self._files.getFileStatus(self._path).getPath().toUri().toString())

    def exists(self) -> bool:
        return bool(self._files.exists(self._path))

    def names(self) -> list[str]:
        entries = self._files.listStatus(self._path) if self.exists() else []
        return sorted(entry.getPath().getName() for entry in entries)

    def matches(self, pattern: str) -> set[str]:
        """The paths within this folder that match. They come in one call, as there may be many."""
        paths = self._java.org.apache.hadoop.fs.FileUtil.stat2Paths(self._glob(pattern))
        joined = self._java.scala.Predef.genericWrapArray(paths).mkString("\0")
        return {_tail(path, pattern) for path in joined.split("\0") if path}

    def sizes(self, pattern: str) -> dict[str, int]:
        entries = self._glob(pattern)
        return {_tail(each.getPath().toString(), pattern): each.getLen() for each in entries}

    def modification_times_s(self) -> dict[str, float]:
        entries = self._files.listStatus(self._path)
        return {each.getPath().getName(): each.getModificationTime() / 1000 for each in entries}

    def data_files(self) -> Iterator[Self]:
        """This file, the files under this folder, or those that match this pattern."""
        if self.exists():
            yield from self._walk([self._files.getFileStatus(self._path)])
        else:
            yield from self._walk(self._files.globStatus(self._path) or [])

    def read(self, max_bytes: int = 2**31 - 9) -> bytes:
        io = self._java.org.apache.commons.io
        with self._opened() as stream:
            return bytes(io.IOUtils.toByteArray(io.input.BoundedInputStream(stream, max_bytes)))

    def read_end(self, max_bytes: int) -> bytes:
        """Reads the file twice, because a compressed file does not state its length."""
        tools = self._java.org.apache.commons.io.IOUtils
        with self._opened() as stream:
            length = tools.consume(stream)
        with self._opened() as stream:
            tools.skip(stream, max(length - max_bytes, 0))
            return bytes(tools.toByteArray(stream))

    def write(self, content: bytes) -> None:
        """The file must be new. It appears whole or not at all."""
        draft = self._path.suffix(".draft")
        stream = self._files.create(draft, True)
        try:
            stream.write(content)
        finally:
            stream.close()
        if not self._files.rename(draft, self._path):
            raise OSError(f"cannot write {self}")

    def rename(self, to: Self) -> None:
        if not self._files.rename(self._path, to._path):
            raise OSError(f"cannot rename {self} to {to}")

    def remove(self) -> None:
        self._files.delete(self._path, True)

    def _glob(self, pattern: str) -> Any:
        path = self._java.org.apache.hadoop.fs.Path(f"{self.literal}/{pattern}")
        return self._files.globStatus(path)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """Opens the file, decompressed if its name has a codec's suffix."""
        stream = self._files.open(self._path)
        try:
            codecs = self._java.org.apache.hadoop.io.compress.CompressionCodecFactory(self._conf)
            if codec := codecs.getCodec(self._path):
                stream = codec.createInputStream(stream)
            yield stream
        finally:
            stream.close()

    def _walk(self, entries: Any) -> Iterator[Self]:
        for entry in sorted(entries, key=lambda each: each.getPath().toString()):
            if entry.isDirectory():
                inside = self._files.listStatus(entry.getPath())
                yield from self._walk(
                    [each for each in inside if not each.getPath().getName().startswith(_HIDDEN)]
                )
            else:
                yield type(self)(self._spark, entry.getPath().toString())

"""kbroker's parsers, each as a function of any bytes, with sound inputs to start from.

A target fails by raising. It lets through only the errors that the broker handles there."""

import asyncio
import random
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from kbroker.config.properties import parse_properties
from kbroker.config.sources import OnUnknown, SettingsSource, merge
from kbroker.config.topic import TopicConfig
from kbroker.controller.controller import Controller
from kbroker.controller.local_store import LocalStore
from kbroker.errors import ConfigError, StartupError
from kbroker.log import file_names
from kbroker.log.aborted_transactions import aborted_in
from kbroker.log.data_directory import DataDirectory
from kbroker.log.file_cache import FileCache
from kbroker.log.inspection import LogGap, LogInspector
from kbroker.log.journal_files import JournalFiles
from kbroker.log.journal_format import ENTRY, encode_barriers, encode_frame, encode_key
from kbroker.log.log import Log
from kbroker.log.recovery import recover
from kbroker.log.time_lookup import first_at_or_after
from kbroker.log.validation import only_batch, validate
from kbroker.network.receive_buffer import BufferPool, ReceiveBuffer
from kbroker.network.replies import CloseConnectionError
from kbroker.protocol.batch import HEADER_BYTES, read_header, seal, split_batches
from kbroker.protocol.codec import (
    decode,
    encode,
    encode_request,
    read_request_header,
    skip_header_tags,
)
from kbroker.protocol.crc import crc32c
from kbroker.protocol.errors import ApiError, MalformedError
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch, read_records, scanner_of
from kbroker.security.credentials import decoy
from kbroker.security.jaas import jaas_options
from kbroker.security.sasl import (
    LoginError,
    ScramClient,
    ScramServer,
    parse_oauthbearer,
    parse_plain,
)
from kbroker.system.steps import unpaced
from kbroker.testing.scratch_disk import ScratchDisk
from tests.fuzz.stored import RECORDS, stored_files
from tests.protocol import reference_decoder
from tests.protocol.samples import MESSAGES, sample
from tests.support.clock import FakeClock

_POOL = BufferPool()
_DEFAULTS = TopicConfig({})
_FORMS = [(cls, v, api.is_flexible(v)) for api, cls in MESSAGES for v in api.versions]
_STAND_IN = decoy("SCRAM-SHA-256", "ann", "secret")


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]


class _Pieces:
    def __init__(self, data, step):
        self.left, self._step = data, step

    def recv_into(self, buffer):
        piece, self.left = self.left[: self._step], self.left[self._step :]
        buffer[: len(piece)] = piece
        return len(piece)


def frames(data):
    """The first byte says how the stream is cut."""
    receive_buffer, stream, seen = (
        ReceiveBuffer(_POOL, 1000),
        _Pieces(data[1:], 1 + sum(data[:1])),
        b"",
    )
    with suppress(CloseConnectionError), suppress(MalformedError):
        while stream.left:
            receive_buffer.receive(stream)
            for frame in iter(receive_buffer.next_frame, None):
                seen += len(frame).to_bytes(4) + frame
                assert skip_header_tags(frame, read_request_header(frame)[-1]) <= len(frame)
            receive_buffer.tidy()
            assert receive_buffer.held_bytes <= len(data)
    receive_buffer.clear()
    assert data[1:].startswith(seen)


def messages(data):
    """The first two bytes choose the message. What can be read can be written, and then stays."""
    cls, version, flexible = _FORMS[int.from_bytes(data[:2]) % len(_FORMS)]
    try:
        message = decode(cls, data[2:], version, flexible=flexible)
    except MalformedError:
        return
    written = encode(message, version, flexible=flexible)
    assert (
        encode(decode(cls, written, version, flexible=flexible), version, flexible=flexible)
        == written
    )


def batches(data):
    """With its length and CRC put right, too. What validation lets in can be read."""
    sealed = [seal(read_header(data), data[HEADER_BYTES:])] if len(data) >= HEADER_BYTES else []
    for given in memoryview(bytearray(data)), *sealed:
        for _, batch in split_batches(given):
            with suppress(ApiError):
                list(read_records(batch, 1 << 20))
            expected, is_sound = reference_decoder.decode(
                header := read_header(batch), body := bytes(batch[HEADER_BYTES:])
            )
            scanner = scanner_of(header, body)
            with suppress(ApiError):
                while not scanner.is_done:
                    scanner.finish_step()
            assert (scanner.scanned, scanner.is_done) == (len(expected), is_sound)
        try:
            batch, header = unpaced(validate(*only_batch(given), _DEFAULTS, FakeClock().now_ms()))
        except ApiError:
            continue
        assert len(list(read_records(batch))) == header.record_count


def log_files(data):
    """The first byte chooses the file of a partition that the rest replaces."""
    files = stored_files("t-0")
    name = list(files)[sum(data[:1]) % len(files)]
    with tempfile.TemporaryDirectory() as folder, closing(FileCache(ScratchDisk())) as cache:
        for each, content in (files | {name: data[1:]}).items():
            Path(folder, each).write_bytes(content)
        if name.endswith(file_names.LOG):
            found = list(LogInspector(folder).scan(int(name[:20]), data[1:]))
            assert sum(e.size if isinstance(e, LogGap) else e.header.size for e in found) == len(
                data[1:]
            )
        with suppress(OSError, ApiError):
            recover(log := Log(folder, b"i" * 16, _DEFAULTS, cache, FakeClock()))
            unpaced(first_at_or_after(log, FakeClock().now_ms() + 3))
            for offset in range(log.start_offset, min(log.end_offset, RECORDS)):
                read = log.read(offset, log.end_offset, 200)
                if read and not name.endswith(
                    file_names.LOG
                ):  # No other file can misdirect a read.
                    header = read_header(read.read())
                    assert header.base_offset <= offset <= header.last_offset
                    aborted_in(log, read, offset, log.end_offset)


def journal(data):
    """As a file, as a frame's entries with their CRC put right, and as barriers. Whatever the
    entries name, a replay writes only into partitions' folders, and no more than it was given."""
    frame = encode_frame(1, b"saltsalt", [data])
    for name, content in ("1-1.journal", data), ("1-1.journal", frame), ("1.barriers", data):
        with tempfile.TemporaryDirectory() as top:
            (folder := Path(top, "data", "journal")).mkdir(parents=True)
            (folder / name).write_bytes(content)
            directory = DataDirectory(disk := ScratchDisk(), str(folder.parent))
            with closing(JournalFiles(directory, disk, 1)) as files, suppress(StartupError):
                unpaced(files.opening())
            made = [p for p in Path(top).rglob("*") if p.is_file() and p.parent != folder]
            assert {str(path.parent) for path in made} <= set(directory.partition_folders())
            assert sum(p.stat().st_size for p in made if p.suffix == file_names.LOG) <= len(data)


def metadata(data):
    """As it is, and with each line's CRC put right."""
    resealed = b"".join(b"%08x %s\n" % (crc32c(line[9:]), line[9:]) for line in data.splitlines())
    for content in data, resealed:
        with tempfile.TemporaryDirectory() as folder, suppress(StartupError):
            Path(folder, f"{1:020d}.jsonl").write_bytes(content)
            asyncio.run(Controller(LocalStore(ScratchDisk(), folder)).catch_up())


def properties(data):
    try:
        values = parse_properties(data)
    except ValueError:
        return
    with suppress(ConfigError):
        jaas_options(values.get("sasl.jaas.config", ""))
        merge([SettingsSource("the file", values, OnUnknown.IGNORE)])


def logins(data):
    server = ScramServer(lambda _: _STAND_IN)
    with suppress(LoginError):
        parse_plain(data)
    with suppress(LoginError):
        parse_oauthbearer(data)
    with suppress(LoginError):
        nonce = b""
        for token in data.split(b"\n"):
            challenge = server.answer(token.replace(b"NONCE", nonce))
            nonce = challenge.partition(b",")[0].removeprefix(b"r=")
    assert not server.is_done


def _sample_messages():
    rng = random.Random(0)
    return [
        number.to_bytes(2)
        + encode(sample(cls, version, rng, (0, 1, 5)), version, flexible=flexible)
        for number, (cls, version, flexible) in enumerate(_FORMS)
    ]


def _sample_batches():
    records = [Record(b"k", b"value" * 9, 7, [(b"h", None)]), Record(None, None, 9)]
    return [bytes(build_batch(records, attributes=codec)) for codec in range(5)]


def _sample_journals():
    key, batch = encode_key(b"i" * 16, "t-0"), _sample_batches()[0]
    places = (0, 0, 2), (0, len(batch), 4), (4, 0, 6)
    entries = [ENTRY.pack(*place, len(key), len(batch)) + key + batch for place in places]
    frames = [encode_frame(1, b"saltsalt", [entry]) for entry in entries]
    return [b"".join(entries), b"".join(frames), encode_barriers({"t-0": 1 << 32})]


_PROPERTIES = Path(__file__).parents[1] / "config" / "server.properties"
_JAAS = (
    b'sasl.jaas.config=Plain required username="a\\\\"b" \\\n password=c;\nsuper.users=User:\\u00e9'
)

TARGETS = {
    "frames": Target(
        frames,
        lambda: [bytes([n]) + encode_request(MetadataRequest([]), 9, 1) * 3 for n in (0, 6, 99)],
    ),
    "messages": Target(messages, _sample_messages),
    "batches": Target(batches, _sample_batches),
    "log_files": Target(
        log_files, lambda: [bytes([n]) + c for n, c in enumerate(stored_files("t-0").values())]
    ),
    "journal": Target(journal, _sample_journals),
    "metadata": Target(metadata, lambda: list(stored_files("metadata").values())),
    "properties": Target(properties, lambda: [_PROPERTIES.read_bytes(), _JAAS]),
    "logins": Target(
        logins,
        lambda: [
            b"\0ann\0pw",
            b"n,a=ann,\x01auth=Bearer a.b.c\x01pool=one\x01\x01",
            ScramClient("SCRAM-SHA-256", "a,b", "").first()
            + b"\nc=biws,r=NONCE,p="
            + b"A" * 43
            + b"=",
        ],
    ),
}

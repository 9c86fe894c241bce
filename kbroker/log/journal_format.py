"""The bytes of the journal's files, as docs/journal.md describes them."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from kbroker.log.errors import CorruptLogError
from kbroker.log.folder_names import PARTITION_FOLDER
from kbroker.protocol.crc import crc32c

# A frame fills whole blocks, so that no write touches a sector of an earlier frame.
BLOCK_BYTES = 4096
SALT_BYTES = 8
_TOPIC_ID_BYTES = 16
_MAGIC = b"KBJ1"
_CRC = struct.Struct(">I")
_FRAME = struct.Struct(">4sQ8sI")  # The magic, the generation, the salt and the entries' size.
FRAME_HEADER_BYTES = _CRC.size + _FRAME.size
_USE_END = FRAME_HEADER_BYTES - 4  # What lies before the size is the same in a use's frames.
# The segment's base offset, the position, the end offset, and the sizes of the key and the batches.
ENTRY = struct.Struct(">QQQHI")
_MAX_POSITION = 2**32
_ZEROS = bytes(BLOCK_BYTES)


class Frame(NamedTuple):
    generation: int
    position: int
    entries: memoryview

    @property
    def end(self) -> int:
        size = FRAME_HEADER_BYTES + len(self.entries)
        return self.position + size + -size % BLOCK_BYTES


def sequence_of(generation: int, position: int) -> int:
    """Orders all frames of a journal."""
    return generation << 32 | position


def generation_in(sequence: int) -> int:
    return sequence >> 32


def encode_key(topic_id: bytes, folder_name: str) -> bytes:
    return topic_id + folder_name.encode()


def decode_key(key: bytes, path: str) -> tuple[bytes, str]:
    name = key[_TOPIC_ID_BYTES:].decode(errors="replace")
    if not PARTITION_FOLDER.fullmatch(name):
        raise CorruptLogError(path, 0, "an entry names no partition")
    return key[:_TOPIC_ID_BYTES], name


def encode_frame(generation: int, salt: bytes, parts: list[bytes | bytearray]) -> bytearray:
    """Each entry is three parts: its `ENTRY`, its key and its batches."""
    size = sum(map(len, parts))
    end = FRAME_HEADER_BYTES + size
    frame = bytearray().join([_ZEROS[:FRAME_HEADER_BYTES], *parts, _ZEROS[: -end % BLOCK_BYTES]])
    _FRAME.pack_into(frame, _CRC.size, _MAGIC, generation, salt, size)
    _CRC.pack_into(frame, 0, crc32c(memoryview(frame)[_CRC.size : end], 0, 0))
    return frame


def frames_in(content: bytes) -> Iterator[Frame]:
    """Yields the intact frames of the file's latest use, which its first block names. A producer
    cannot know the salt, so no record that an earlier use left behind can pass for a frame."""
    view, position = memoryview(content), 0
    use = _latest_use(content)
    if not use.startswith(_MAGIC):
        return
    while position + FRAME_HEADER_BYTES <= len(content):
        if content.startswith(use, position + _CRC.size):
            _, generation, _, size = _FRAME.unpack_from(content, position + _CRC.size)
            covered = view[position + _CRC.size : position + FRAME_HEADER_BYTES + size]
            if _CRC.unpack_from(content, position)[0] == crc32c(covered, 0, 0):
                yield (frame := Frame(generation, position, covered[_FRAME.size :]))
                position = frame.end
                continue
        position += BLOCK_BYTES


def _latest_use(content: bytes) -> bytes:
    """Returns the first frame's magic, generation and salt. If they are damaged, the second frame's
    are those that satisfy the first one's CRC."""
    size = int.from_bytes(content[_USE_END:FRAME_HEADER_BYTES])
    end = FRAME_HEADER_BYTES + size
    second = end + -end % BLOCK_BYTES
    use = content[second + _CRC.size : second + _USE_END]
    crc = crc32c(content[_USE_END:end], crc32c(use, 0, 0), 0)
    return use if content.startswith(_CRC.pack(crc)) else content[_CRC.size : _USE_END]


def entries_in(frame: Frame, path: str) -> Iterator[tuple[bytes, int, int, int, memoryview]]:
    """Yields each entry's key, segment, position, end offset and batches."""
    view, at = frame.entries, 0
    while at + ENTRY.size <= len(view):
        base_offset, position, end_offset, key_size, size = ENTRY.unpack_from(view, at)
        start = at + ENTRY.size + key_size
        key, at = bytes(view[at + ENTRY.size : start]), start + size
        if position >= _MAX_POSITION:
            raise CorruptLogError(path, frame.position, "an entry lies past any segment's end")
        if at <= len(view):
            yield key, base_offset, position, end_offset, view[start:at]
    if at != len(view):
        raise CorruptLogError(path, frame.position, "its entries do not fill the frame")


def encode_barriers(barriers: dict[str, int]) -> bytes:
    lines = "".join([f"{name} {sequence}\n" for name, sequence in barriers.items()]).encode()
    return b"%08x\n%b" % (crc32c(lines, 0, 0), lines)


def decode_barriers(content: bytes, path: str) -> dict[str, int]:
    crc, _, lines = content.partition(b"\n")
    try:
        if int(crc, 16) == crc32c(lines, 0, 0):
            return {name.decode(): int(at) for name, at in map(bytes.split, lines.splitlines())}
    except ValueError:
        pass
    raise CorruptLogError(path, 0, "it fails its CRC")

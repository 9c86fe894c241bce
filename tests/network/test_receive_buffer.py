import random
import struct
import tracemalloc

import pytest

from kbroker.network.receive_buffer import BUFFER_BYTES, BufferPool, ReceiveBuffer
from kbroker.network.replies import CloseConnectionError


class Stream:
    """Stands in for a socket that has at most `step` bytes at a time."""

    def __init__(self, data, step):
        self.left, self._step = memoryview(data), step

    def recv_into(self, buffer):
        assert len(buffer), "an empty read would look like the end of the stream"
        size = min(len(buffer), len(self.left), self._step)
        buffer[:size], self.left = self.left[:size], self.left[size:]
        return size


def framed(*frames):
    return b"".join(struct.pack(">i", len(frame)) + frame for frame in frames)


def read_once(receive_buffer, stream):
    receive_buffer.receive(stream)
    frames = [bytes(frame) for frame in iter(receive_buffer.next_frame, None)]
    receive_buffer.tidy()
    return frames


@pytest.mark.parametrize("step", [1, 2, 3, 5, 9, 1000])
def test_frames_are_the_same_however_the_bytes_are_cut(step):
    frames = [b"first", b"", b"x" * 300, b"last"]
    receive_buffer, stream, seen = (
        ReceiveBuffer(BufferPool(), 300),
        Stream(framed(*frames), step),
        [],
    )
    while stream.left:
        seen += read_once(receive_buffer, stream)
    assert seen == frames
    assert not receive_buffer


@pytest.mark.parametrize("step", [50_001, BUFFER_BYTES - 1, BUFFER_BYTES, 1 << 30])
def test_peers_that_share_buffers_keep_their_own_bytes(step):
    rng, pool, peers = random.Random(step), BufferPool(), []
    for _ in range(3):
        sizes = [7, 65_532, BUFFER_BYTES - 4, BUFFER_BYTES - 3, 3 * BUFFER_BYTES, 100]
        frames = [rng.randbytes(size) for size in rng.sample(sizes, len(sizes))]
        peers.append((ReceiveBuffer(pool, 1 << 30), Stream(framed(*frames), step), frames, []))
    while unfinished := [peer for peer in peers if peer[1].left]:
        receive_buffer, stream, _, seen = rng.choice(unfinished)
        seen += read_once(receive_buffer, stream)
    assert all(seen == frames for _, _, frames, seen in peers)


def test_large_frame_counts_as_the_bytes_that_have_arrived():
    frame = random.Random(0).randbytes(9 * BUFFER_BYTES)
    data = framed(frame, b"next")
    receive_buffer, stream, seen = (
        ReceiveBuffer(BufferPool(), len(frame)),
        Stream(data, 1 << 30),
        [],
    )
    while stream.left:
        seen += read_once(receive_buffer, stream)
        assert receive_buffer.held_bytes <= max(len(data) - len(stream.left), 2 * BUFFER_BYTES)
    assert seen == [frame, b"next"]


def test_declared_size_allocates_nothing():
    pool = BufferPool()
    inboxes = [ReceiveBuffer(pool, 100 << 20) for _ in range(50)]
    tracemalloc.start()
    try:
        for receive_buffer in inboxes:
            assert not read_once(
                receive_buffer, Stream(struct.pack(">i", 100 << 20) + b"start", 100)
            )
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 * BUFFER_BYTES


@pytest.mark.parametrize(
    ("opening", "cause"),
    [
        (struct.pack(">i", 301), "socket.request.max.bytes is 300"),
        (struct.pack(">i", -1), "-1 bytes"),
        (b"\x16\x03\x01\x02", "TLS"),
        (b"GET / HTTP/1.1", "HTTP"),
    ],
)
def test_impossible_size_is_explained(opening, cause):
    with pytest.raises(CloseConnectionError, match=cause):
        read_once(ReceiveBuffer(BufferPool(), 300), Stream(opening, 100))

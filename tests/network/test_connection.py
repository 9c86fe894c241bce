"""One connection, with a handler whose replies the test releases."""

import asyncio
import socket
import struct

import pytest

from kbroker.config.limits import LimitSettings
from kbroker.network.connection import (
    MAX_UNSENT_BYTES,
    MAX_WAITING_REPLIES,
    TURN_S,
    Connection,
)
from kbroker.network.connection_budget import ConnectionBudget
from kbroker.network.receive_buffer import BufferPool, ReceiveBuffer
from kbroker.network.replies import CloseConnectionError, DeferredResponse
from kbroker.system import seams


class Link:
    """The loop runs only in `settle`, so whatever has not happened by then never would."""

    def __init__(self, loop):
        self.loop, self.applied, self.futures, self.is_closed = loop, [], [], False
        self.client, served = socket.socketpair()
        for end in (self.client, served):
            end.setblocking(False)

        async def connect():
            receive_buffer = ReceiveBuffer(BufferPool(), 1000)
            return Connection(
                served,
                "peer",
                receive_buffer,
                self._handle,
                lambda: None,
                self._closed,
                ConnectionBudget(LimitSettings({})),
            )

        self.connection = loop.run_until_complete(connect())

    def send(self, *frames):
        self.client.sendall(b"".join(struct.pack(">i", len(frame)) + frame for frame in frames))
        self.settle()

    def settle(self, turns=50):
        for _ in range(turns):
            self.loop.stop()
            self.loop.run_forever()

    def read(self):
        data = bytearray()
        while True:
            self.settle()
            try:
                chunk = self.client.recv(1 << 20)
            except BlockingIOError:
                chunk = b""
            if not chunk:
                return data
            data += chunk

    def _closed(self, _):
        self.is_closed = True

    def _handle(self, frame):
        self.applied.append(word := bytes(frame))
        match word:
            case b"wait" | b"pause":
                self.futures.append(self.loop.create_future())
                return DeferredResponse(
                    self.futures[-1], asyncio.Future.result, pauses=word == b"pause"
                )
            case b"slices":
                self.futures.append(self.loop.create_future())
                return DeferredResponse(self.futures[-1], is_applying=True)
            case b"large":
                return bytes(MAX_UNSENT_BYTES // 4)
            case b"bad":
                raise CloseConnectionError("bad")
            case b"close":
                return self.connection.close()
            case b"quiet":
                return None
        return word


@pytest.fixture
def link(caplog, monkeypatch):
    link = Link(asyncio.SelectorEventLoop())
    # A hundred frames fill a turn.
    monkeypatch.setattr(seams, "perf_counter", lambda: len(link.applied) * TURN_S / 99.5)
    yield link
    link.connection.close()
    link.client.close()
    link.loop.close()
    assert [r.message for r in caplog.get_records("call") if r.levelname == "ERROR"] == []


def test_replies_keep_the_order_of_their_requests(link):
    link.send(b"a", b"wait", b"b", b"quiet", b"wait", b"c")
    assert len(link.applied) == 6
    link.futures[1].set_result(b"2")
    assert link.read() == b"a"
    link.futures[0].set_result(b"1")
    assert link.read() == b"1b2c"


def test_nothing_is_applied_behind_a_pause(link):
    link.send(b"pause", b"a")
    link.send(b"b")
    assert link.applied == [b"pause"]
    link.futures[0].set_result(b"1")
    assert link.read() == b"1ab"


def test_paused_connection_stops_reading(link):
    link.send(b"pause")
    with pytest.raises(BlockingIOError):
        for _ in range(100):
            link.send(*[b"x" * 996] * 50)


def test_waiting_replies_are_bounded(link):
    link.send(*[b"wait"] * (MAX_WAITING_REPLIES + 10))
    assert len(link.applied) == MAX_WAITING_REPLIES
    link.futures[0].set_result(b"1")
    assert link.read() == b"1"
    assert len(link.applied) == MAX_WAITING_REPLIES + 1


def test_peer_that_does_not_read_is_served_no_further_until_it_does(link):
    link.send(*[b"large"] * 20)
    assert len(link.applied) <= 8
    assert len(link.read()) == 20 * MAX_UNSENT_BYTES // 4


def test_large_replies_do_not_pile_up_behind_one_that_waits(link):
    link.send(b"wait", *[b"large"] * 8)
    assert link.applied == [b"wait", b"large"]
    link.futures[0].set_result(b"1")
    assert len(link.read()) == 1 + 2 * MAX_UNSENT_BYTES


def test_long_pipeline_leaves_turns_for_others(link):
    link.client.sendall(b"\0\0\0\1a" * 1000)
    link.settle(turns=1)
    assert len(link.applied) == 100
    assert link.read() == b"a" * 1000


def test_frames_sent_just_before_leaving_are_applied(link):
    link.client.sendall(b"\0\0\0\5quiet" * 1000)
    link.client.close()
    link.settle()
    assert (len(link.applied), link.is_closed) == (1000, True)


def test_request_in_slices_pauses_only_until_it_is_applied(link):
    link.send(b"wait", b"slices", b"a")
    assert link.applied == [b"wait", b"slices"]
    synced = link.loop.create_future()
    link.futures[1].set_result(DeferredResponse(synced, asyncio.Future.result, pauses=False))
    assert (link.read(), link.applied[-1]) == (b"", b"a")
    synced.set_result(b"2")
    link.futures[0].set_result(b"1")
    assert link.read() == b"12a"


@pytest.mark.parametrize("behind", [0, 3])
def test_request_in_slices_and_those_behind_it_outlast_their_client(link, behind):
    link.send(b"slices")
    link.send(*[b"quiet"] * behind)
    link.client.close()
    link.settle()
    assert not link.futures[0].done()
    link.futures[0].set_result(None)
    link.settle()
    assert (len(link.applied), link.is_closed) == (1 + behind, True)


def test_request_in_slices_is_not_answered_behind_a_reply_that_failed(link):
    link.send(b"wait", b"slices")
    link.futures[0].set_exception(CloseConnectionError("failed"))
    link.settle()
    link.futures[1].set_result(b"2")
    assert (link.read(), link.is_closed) == (b"", True)


def test_reply_that_is_rendered_in_slices_keeps_its_place(link):
    link.send(b"pause", b"a")
    encoded = link.loop.create_future()
    link.futures[0].set_result(DeferredResponse(encoded, asyncio.Future.result, pauses=False))
    assert (link.read(), link.applied) == (b"", [b"pause"])
    encoded.set_result(b"1")
    assert link.read() == b"1a"


def test_earlier_replies_are_sent_before_hanging_up(link):
    link.send(b"a", b"wait", b"bad", b"b")
    assert (link.read(), link.is_closed) == (b"a", False)
    link.futures[0].set_result(b"1")
    assert (link.read(), link.is_closed) == (b"1", True)
    assert b"b" not in link.applied


def test_reply_that_fails_takes_the_later_ones_with_it(link):
    link.send(b"wait", b"wait", b"a", b"wait")
    link.futures[0].set_result(b"1")
    link.futures[1].set_exception(CloseConnectionError("failed"))
    assert (link.read(), link.is_closed) == (b"1", True)
    assert link.futures[2].cancelled()


@pytest.mark.parametrize("behind", [[], [b"a"]], ids=["alone", "with a frame behind it"])
def test_leaving_cancels_what_waits(link, behind):
    link.send(b"wait", *behind)
    link.client.close()
    link.settle()
    assert link.is_closed
    assert link.futures[0].cancelled()


def test_handler_may_close_its_own_connection(link):
    # A broken invariant closes every connection, from inside whichever request found it.
    link.send(b"close", b"a")
    assert (link.applied, link.is_closed) == ([b"close"], True)

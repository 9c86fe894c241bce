"""A reader that is far behind has a thread load what it will ask for next."""

import os
import threading

from kbroker.protocol.records import Record, build_batch
from kbroker.system import seams
from kbroker.system.disk import File
from tests.support.requests import create_topic, produce, read_all


def test_only_what_is_not_cached_is_loaded_and_off_the_loop(wire, name, monkeypatch):
    values, load, loads = [bytes([number]) * 500_000 for number in range(12)], File.load, []

    def noted(file, position, size):
        loads.append((threading.current_thread().name, position + size))
        load(file, position, size)

    monkeypatch.setattr(File, "load", noted)
    create_topic(wire, name)
    for value in values:
        produce(wire, name, build_batch([Record(None, value, 1)]))
    assert [each.value for each in read_all(wire, name)] == values and not loads
    monkeypatch.setattr(File, "is_cached", lambda _, at: any(at < end for _, end in loads))
    assert [each.value for each in read_all(wire, name)] == values
    assert [thread for thread, _ in loads] == ["kbroker-disk"] * 2


def test_only_what_came_from_the_disk_is_sent_in_small_pieces(wire, name, monkeypatch):
    value, sendfile, sizes = os.urandom(500_000), os.sendfile, []

    def noted(target, source, position, size):
        if threading.current_thread().name != "kbroker-disk":
            sizes.append(size)
        return sendfile(target, source, position, size)

    monkeypatch.setattr(seams, "sendfile", noted)
    create_topic(wire, name)
    produce(wire, name, build_batch([Record(None, value, 1)]))
    assert [each.value for each in read_all(wire, name)] == [value] and max(sizes) > len(value)
    sizes.clear()
    monkeypatch.setattr(File, "is_cached", lambda *_: False)
    assert [each.value for each in read_all(wire, name)] == [value] and max(sizes) == 64 * 1024

import os
import pty
import re
import socket
import subprocess
from contextlib import redirect_stderr

import pytest

from kbroker.cli.main import main
from kbroker.cli.progress import ProgressLine
from kbroker.testing import EmbeddedBroker
from tests.support import stock
from tests.support.commands import Commands
from tests.support.waiting import TIMEOUT_S

HOSTILE = "\x1b[2J\x9b\x07\r\u202e"
COMMANDS = ["ping", "produce", "consume", "backup", "restore", "import-kafka"]
COMMANDS += [
    f"topics {each}" for each in ("list", "create", "describe", "alter", "purge", "delete")
]
COMMANDS += [f"groups {each}" for each in ("list", "describe", "reset", "delete")]


@pytest.fixture
def kbroker(kafka_broker):
    return Commands(kafka_broker.bootstrap_servers)


def keys_and_values(broker):
    return [(each.key, each.value) for each in broker.read("t")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_lines_as_people_save_them(kbroker, kafka_broker, encoding):
    text = '{"id": "007", "n": 1.10}\r\n\r\n{"id": 1.50, "é": null}'.encode(encoding)
    assert kbroker("produce", "t", "--key-field", "id", stdin=text) == "Wrote 2 records to t.\n"
    assert keys_and_values(kafka_broker) == [
        (b"007", b'{"id": "007", "n": 1.10}'),
        (b"1.50", '{"id": 1.50, "é": null}'.encode()),
    ]


@pytest.mark.parametrize("value", [b"\0\0\0\1", b"a\0b\0", b"\0a\0b", b"\0\0\xfe\xff\1", b"\0"])
def test_binary_lines_are_not_taken_for_text(kbroker, kafka_broker, value):
    kbroker("produce", "t", stdin=value + b"\n")
    assert keys_and_values(kafka_broker) == [(None, value)]


def test_keys_and_headers(kbroker, kafka_broker):
    kbroker("produce", "t", "--key-separator", r"\t", "--header", "a=1", stdin=b"k\tv\tw\n\t\xff\n")
    assert keys_and_values(kafka_broker) == [(b"k", b"v\tw"), (b"", b"\xff")]
    assert [each.headers for each in kafka_broker.read("t")] == [[("a", b"1")]] * 2


@pytest.mark.parametrize(
    ("flags", "second_line", "cause"),
    [
        (["--format", "jsonl"], b"{'value': 1}", "line 2: it is not JSON"),
        (["--format", "jsonl"], b'"\xe9"', "line 2: it is not UTF-8"),
        (["--format", "jsonl"], b"[" * 100_000, "line 2: "),
        (["--key-field", "value"], b"{}", "line 2: it has no field 'value'"),
        (["--key-separator", ":"], b"x", "line 2: it has no ':'"),
        (["--format", "records"], b'{"value": 1, "id": 2}', "line 2: a record has no 'id'"),
        (["--format", "records"], b'{"value": 1, "partition": 5}', "partitions 0 to 0, not 5"),
        ([], b"x" * 2_000_000, "raise the topic's max.message.bytes"),
    ],
    ids=lambda each: each[:20] if isinstance(each, bytes) else None,
)
def test_a_bad_line_stops_after_those_before_it(kbroker, kafka_broker, flags, second_line, cause):
    lines = b'{"value": 1}\n' + second_line + b'\n{"value": 3}\n'
    complaint = kbroker.error("produce", "t", *flags, stdin=lines)
    assert cause in complaint
    assert complaint.endswith("Written so far: 1")
    assert len(kafka_broker.read("t")) == 1


def test_a_lost_reply_and_a_small_limit_repeat_nothing(kbroker, kafka_broker):
    kafka_broker.create_topic("t", config={"max.message.bytes": 200})
    kafka_broker.fail_next("Produce", "NOT_LEADER_OR_FOLLOWER")
    kafka_broker.drop_next_reply("Produce", 8)
    lines = [b"%d" % n for n in range(100)]
    kbroker("produce", "t", stdin=b"\n".join(lines))
    assert [each.value for each in kafka_broker.read("t")] == lines
    assert not kafka_broker.pending_faults


def test_nothing_can_steer_a_terminal(kbroker, kafka_broker):
    address = kafka_broker.bootstrap_servers
    kafka_broker.produce("t", HOSTILE.encode() + b"\x9b", key=HOSTILE, headers={HOSTILE: HOSTILE})
    stock.commit(address, HOSTILE, "t", 0)
    outputs = [kbroker("consume", "t", *flags) for flags in ([], ["--long"], ["--json"])]
    outputs += [kbroker("groups", *each) for each in (["list"], ["describe", HOSTILE])]
    outputs.append(kbroker.error("consume", HOSTILE))
    assert outputs[0] == "\\x1b[2J\\x9b\\x07\\r\\u202e\\x9b\n"
    assert [each for each in outputs if not re.fullmatch(r"[ -~\t\n]*2J[ -~\t\n]*", each)] == []

    assert kbroker.run("consume", "t", "--raw").stdout == HOSTILE.encode() + b"\x9b\n"
    ends = pty.openpty()
    line = kbroker.line("consume", "t", "--raw")
    assert subprocess.run(line, stdout=ends[1], stderr=subprocess.DEVNULL).returncode == 2
    for each in ends:
        os.close(each)


def test_a_closed_pipe_is_quiet(kbroker, kafka_broker):
    kafka_broker.produce("t", *["x" * 1000] * 1000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(kbroker.line("consume", "t", "--group", "g"), **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(TIMEOUT_S)) == (b"", 0)
    assert kbroker.json("groups", "describe", "g")["lag"] == 1000


def test_tables_are_aligned(kbroker, kafka_broker):
    kafka_broker.create_topic("a-long-name", 12)
    kafka_broker.produce("b", "x" * 2000)
    assert kbroker("topics", "list").splitlines() == [
        "TOPIC        PARTITIONS  REPLICAS  OFFSETS   BYTES",
        "a-long-name          12         1        0     0 B",
        "b                     1         1        1  2.1 kB",
    ]


def test_a_wrong_address_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"no broker answers at {address}" in Commands(address).error("ping")
    assert "HOST:PORT" in Commands("nonsense").error("ping", code=2)


def test_a_wrong_advertised_address_is_named():
    with socket.socket() as unused, socket.create_server(("127.0.0.1", 0)) as free:
        unused.bind(("127.0.0.1", 0))
        advertised = {"advertised.listeners": f"PLAINTEXT://127.0.0.1:{unused.getsockname()[1]}"}
        port = free.getsockname()[1]
        free.close()
        with EmbeddedBroker(advertised, port=port, topics=["t"]):
            kbroker = Commands(f"127.0.0.1:{port}")
            kbroker("ping")
            assert "check advertised.listeners" in kbroker.error("consume", "t")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    assert f"kbroker {command}" in capsys.readouterr().out.partition("examples:")[2]


def test_progress_shows_only_once_work_is_long(capsys, monkeypatch):
    times = iter([0, 1, 6, 6])
    monkeypatch.setattr("kbroker.cli.progress.monotonic", lambda: next(times))
    with ProgressLine() as progress:
        for done in 1, 3:
            progress.step("copying")(done, 4)
    assert capsys.readouterr().err == "copying: 75%\n"


def test_work_goes_on_when_no_one_reads_its_progress(monkeypatch):
    times = iter([0, 6, 6])
    monkeypatch.setattr("kbroker.cli.progress.monotonic", lambda: next(times))
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, redirect_stderr(pipe), ProgressLine() as progress:
        progress.show("1 record written")
        assert os.path.samestat(os.fstat(writing), os.stat(os.devnull))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_the_output_is_named(kbroker, kafka_broker):
    kafka_broker.produce("t", "x")
    with open("/dev/full", "wb") as full:
        ended = subprocess.run(kbroker.line("consume", "t"), stdout=full, stderr=subprocess.PIPE)
    assert ended.returncode == 1
    assert ended.stderr == b"kbroker: cannot write the output: No space left on device\n"

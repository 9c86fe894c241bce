import logging
from pathlib import Path

import pytest

from kbroker.config.broker import topic_defaults
from kbroker.config.listeners import Address, Listener
from kbroker.config.properties import MAX_FILE_BYTES, parse_properties, read_properties
from kbroker.config.sources import OnUnknown, SettingsSource, merge
from kbroker.errors import ConfigError

STOCK = Path(__file__).with_name("server.properties")


def test_kafkas_file_loads_without_a_warning(caplog):
    caplog.set_level(logging.INFO)
    config = merge([SettingsSource("the file", read_properties(str(STOCK)), OnUnknown.WARN)])
    assert config.listeners == [
        Listener("PLAINTEXT", Address("", 9092), Address("localhost", 9092))
    ]
    assert (config.data_dir, config.num_partitions) == ("/var/lib/kafka", 3)
    assert topic_defaults(config.given)["retention.ms"] == str(48 * 3_600_000)
    assert {record.levelname for record in caplog.records} == {"INFO"}
    assert any("no effect" in line and "process.roles" in line for line in caplog.messages)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, newline):
    text = "broker.rack=Zürich\n" + STOCK.read_text()
    expected = {"broker.rack": "Zürich", **read_properties(str(STOCK))}
    assert parse_properties(text.replace("\n", newline).encode(encoding)) == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a=1", "1"),
        ("  a = 1", "1"),
        ("a: 1", "1"),
        ("a\t1", "1"),
        ("a", ""),
        ("a=b=c:d#e", "b=c:d#e"),
        ("a=0\na=1", "1"),
        ("# note \\\na=1\n! a=2", "1"),
        ("a=1,\\\n    2,\\\r\n#3", "1,2,#3"),
        ("a=1\\", "1"),
        ("a=1\\\\\n", "1\\"),
        (r"a=x\://\u00e9\t\ud83d\ude42", "x://é\t🙂"),
    ],
)
def test_syntax(text, value):
    assert parse_properties(text.encode()) == {"a": value}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_the_encoding(encoding):
    """This test and the next pin what the undocumented `json.detect_encoding` must do."""
    assert parse_properties("\ufeffa=Zürich".encode(encoding)) == {"a": "Zürich"}
    assert parse_properties("\ufeff".encode(encoding)) == {}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32"])
@pytest.mark.parametrize("text", ["a", "a=1"])
def test_no_other_encoding_is_guessed(encoding, text):
    with pytest.raises(ValueError, match="NUL bytes"):
        parse_properties(text.encode(encoding))


def test_files_that_were_joined_keep_every_key():
    joined = "a=1\n".encode("utf-8-sig") + "b=2\n".encode("utf-8-sig")
    assert parse_properties(joined) == {"a": "1", "b": "2"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"a=1\nlog.dirs=C:\\users", "line 2"),
        ("a=1".encode("utf-16-le"), "UTF-8"),
        (b"#" * (MAX_FILE_BYTES + 1), "is over"),
    ],
    ids=["absent", "escape", "binary", "huge"],
)
def test_unreadable_file_is_named_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "server.properties"
    if content:
        path.write_bytes(content)
    with pytest.raises(ConfigError, match=cause) as error:
        read_properties(str(path))
    assert str(path) in str(error.value)

import pytest

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address, parse_address
from kbroker.errors import ConfigError

MAP = "listener.security.protocol.map"


@pytest.mark.parametrize("address", [Address("db-1.x", 9092), Address("::1", 0), Address("", 1)])
def test_address_is_read_as_it_is_printed(address):
    assert parse_address(str(address), "--listen") == address


@pytest.mark.parametrize("text", ["9092", "db", "db:", "db:65536", "::1:9092", "a b:1", "db:-1"])
def test_bad_address_shows_the_form(text):
    with pytest.raises(ConfigError, match="--listen needs HOST:PORT"):
        parse_address(text, "--listen")


@pytest.mark.parametrize(
    "values",
    [
        {"listeners": "in://a:1, OUT://b:2", MAP: "IN:PLAINTEXT, out:plaintext"},
        {"listeners": "IN://a:1,OUT://b:2", MAP: "IN : PLAINTEXT, OUT: PLAINTEXT"},
        {"listeners": "IN://a:1,OUT://b:2,", MAP: "IN:PLAINTEXT,OUT:PLAINTEXT,"},
    ],
    ids=["case", "spaces", "last comma"],
)
def test_lists_as_people_type_them(values):
    listeners = BrokerConfig(values).listeners
    assert [(each.name, str(each.bind)) for each in listeners] == [("IN", "a:1"), ("OUT", "b:2")]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"listeners": "PLAINTEXT://:9092", MAP: "PLAINTEXT: TLS"}, "has no protocol"),
        ({"listeners": "OUT://:9092"}, "add OUT:PLAINTEXT"),
        ({"listeners": "CONTROLLER://:9093"}, "none for clients"),
        ({"listeners": "PLAINTEXT://:1,PLAINTEXT://:2"}, "name of its own"),
        ({"advertised.listeners": "OUT://db:1"}, "add it to listeners"),
        ({"advertised.listeners": "PLAINTEXT://0.0.0.0:1"}, "cannot connect"),
    ],
)
def test_refusals(values, cause):
    with pytest.raises(ConfigError, match=cause):
        BrokerConfig(values)

"""A record that is given as JSON keeps the value of every number."""

from urllib.request import Request, urlopen

import pytest

from tests.support.commands import Commands

NUMBERS = pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("[0.12345678901234567890,1e400,1e-400]", "[0.12345678901234567890,1e400,1e-400]"),
        ("[1e99999999999999999999]", "[1e99999999999999999999]"),
        ('{"n": 1.50, "m": 1E2, "s": "NaN"}', '{"n":1.5,"m":100.0,"s":"NaN"}'),
    ],
)


@NUMBERS
def test_over_http(kafka_broker, given, stored):
    body = f'{{"records": [{{"key": {given}, "value": {given}}}]}}'.encode()
    url = f"{kafka_broker.http_url}/v1/topics/t/records"
    urlopen(Request(url, body, {"Content-Type": "application/json"})).close()
    [record] = kafka_broker.read("t")
    assert record.key == record.value == stored.encode()


@NUMBERS
def test_from_the_command(kafka_broker, given, stored):
    kbroker = Commands(kafka_broker.bootstrap_servers)
    kbroker("produce", "t", "--format", "records", stdin=f'{{"value": {given}}}\n'.encode())
    assert [record.value for record in kafka_broker.read("t")] == [stored.encode()]

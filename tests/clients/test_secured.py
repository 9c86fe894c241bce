"""The stock Python clients over TLS, with each SASL mechanism."""

import ssl
from collections import Counter

import pytest

from kbroker.api.sasl_authenticator import SaslAuthenticator
from kbroker.config.security import MECHANISMS
from kbroker.security.acls import Operation, Resource
from tests.clients.record import Record, values
from tests.clients.stock import CONFLUENT, for_each_client
from tests.support import stock
from tests.support.certificates import Authority
from tests.support.node import RunningNode
from tests.support.requests import create_topic
from tests.support.secured import add_acls, add_user, allowing, log_in, settings_for, tls_settings
from tests.support.waiting import TIMEOUT_S, wait_until


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def start(tmp_path, authority):
    nodes = []

    def start(settings=None):
        all_settings = settings_for("SASL_SSL") | tls_settings(authority) | (settings or {})
        nodes.append(node := RunningNode(tmp_path / "data", all_settings))
        node.start()
        log_in(
            admin := node.connect(tls=ssl.create_default_context(cafile=authority.path)), "admin"
        )
        create_topic(admin, "t")
        add_user(admin, "ann")
        for resource in (Resource.TOPIC, "t"), (Resource.GROUP, "g"):
            add_acls(admin, allowing("ann", Operation.READ, *resource))
        add_acls(admin, allowing("ann", Operation.WRITE, Resource.TOPIC, "t"))
        return node

    yield start
    nodes.pop().stop()


def as_ann(client, authority, mechanism):
    shared = {"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism}
    if client is CONFLUENT:
        login = {"sasl.username": "ann", "sasl.password": "ann-secret"}
        return shared | login | {"ssl.ca.location": str(authority.path)}
    login = {"sasl.plain.username": "ann", "sasl.plain.password": "ann-secret"}
    return shared | login | {"ssl.context": ssl.create_default_context(cafile=authority.path)}


@for_each_client
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_records_go_both_ways_with_the_least_rights(start, authority, client, mechanism):
    address, settings = start().address, as_ann(client, authority, mechanism)
    assert client.produce(address, "t", [Record(b"a"), Record(bytes(200_000))], settings) == [0, 1]
    with client.consumer(
        address, "t", "g", settings | {"auto.offset.reset": "earliest"}
    ) as consumer:
        assert values(consumer.take(2)) == [b"a", bytes(200_000)]
        consumer.commit()


def test_librdkafka_renews_its_login_on_the_open_connection(start, authority, monkeypatch):
    logins, answer = Counter(), SaslAuthenticator.answer

    async def count_logins(authenticator, token):
        reply, lifetime_ms = await answer(authenticator, token)
        logins[authenticator] += lifetime_ms > 0  # Only the last step of a login has one.
        return reply, lifetime_ms

    monkeypatch.setattr(SaslAuthenticator, "answer", count_logins)
    node = start({"connections.max.reauth.ms": 1500})
    writer = stock.producer(node.address, **as_ann(CONFLUENT, authority, "SCRAM-SHA-256"))

    def has_renewed():
        writer.produce("t", b"v")
        assert writer.flush(TIMEOUT_S) == 0
        return max(logins.values()) > 1

    wait_until(has_renewed)
    assert has_renewed()

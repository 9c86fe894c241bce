"""The stock Python clients, with tokens from the test kit's issuer."""

import aiokafka.abc
import pytest
from confluent_kafka import KafkaError, Producer
from kafka.net.sasl.oauth import AbstractTokenProvider

from kbroker.config.security import AUTHORIZER
from kbroker.errors import KbrokerError
from kbroker.testing import EmbeddedBroker
from tests.clients.record import Record, values
from tests.clients.stock import CONFLUENT, KAFKA_PYTHON, for_each_client
from tests.support.oauth import WITH_OAUTH, is_served, librdkafka_login, oauth_jaas, present
from tests.support.waiting import TIMEOUT_S, wait_until
from tests.support.wire import Wire

PRODUCTION = WITH_OAUTH | {
    "authorizer.class.name": AUTHORIZER,
    "super.users": "User:ann",
    "sasl.oauthbearer.expected.issuer": "https://login.example",
    "sasl.oauthbearer.expected.audience": "orders",
    "sasl.oauthbearer.sub.claim.name": "azp",
}


class KafkaPythonTokens(AbstractTokenProvider):
    def __init__(self, token):
        self._token = token

    def token(self):
        return self._token


class AiokafkaTokens(aiokafka.abc.AbstractTokenProvider):
    def __init__(self, token):
        self._token = token

    async def token(self):
        return self._token


@pytest.fixture
def broker():
    with EmbeddedBroker(PRODUCTION, topics=["t"]) as broker:
        yield broker


def as_ann(client, broker):
    if client is CONFLUENT:
        return librdkafka_login(broker.oauth_token_url)
    tokens = KafkaPythonTokens if client is KAFKA_PYTHON else AiokafkaTokens
    return {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauth.token.provider": tokens(broker.oauth_token("ann")),
    }


@for_each_client
def test_records_go_both_ways(broker, client):
    address, settings = broker.bootstrap_servers, as_ann(client, broker)
    assert client.produce(address, "t", [Record(b"a")], settings) == [0]
    broker.produce("t", b"b")
    settings["auto.offset.reset"] = "earliest"
    with client.consumer(address, "t", "g", settings) as consumer:
        assert values(consumer.take(2)) == [b"a", b"b"]


def test_librdkafka_logs_in_with_an_unsecured_token():
    asking = {"sasl.jaas.config": oauth_jaas(unsecuredValidatorRequiredScope="orders")}
    login = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "OAUTHBEARER",
        "enable.sasl.oauthbearer.unsecure.jwt": "true",
        "sasl.oauthbearer.config": "principal=ann scope=orders,stock",
    }
    with EmbeddedBroker(WITH_OAUTH | asking, topics=["t"]) as broker:
        assert CONFLUENT.produce(broker.bootstrap_servers, "t", [Record(b"a")], login) == [0]


def test_the_clients_id_is_the_user(broker):
    login = librdkafka_login(broker.oauth_token_url, "bob")
    client = Producer({"bootstrap.servers": broker.bootstrap_servers, "log_level": 0, **login})
    error = client.list_topics("t", TIMEOUT_S).topics["t"].error
    assert error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_librdkafka_reports_a_refused_token(broker):
    errors, expired = [], broker.oauth_token("ann", ttl_s=-60)
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
    login |= {"oauth_cb": lambda _: (expired, 2**32), "error_cb": errors.append}
    writer = Producer({"bootstrap.servers": broker.bootstrap_servers, "log_level": 0, **login})

    def refusals():
        writer.poll(0.01)
        return [each.str() for each in errors if each.name() == "_AUTHENTICATION"]

    wait_until(refusals)
    assert "invalid_token" in refusals()[0]


@pytest.mark.parametrize("subprocess", [False, True])
def test_a_token_outlasts_a_restart_and_ends_by_the_brokers_clock(subprocess):
    with EmbeddedBroker(WITH_OAUTH, subprocess=subprocess) as broker:
        token, url = broker.oauth_token("ann", ttl_s=600), broker.oauth_token_url
        broker.restart()
        with Wire(broker.bootstrap_servers) as wire:
            present(wire, token)
            assert is_served(wire) and broker.oauth_token_url == url
            broker.advance_clock(601)
            present(wire, broker.oauth_token("ann", ttl_s=600))
            assert is_served(wire)
            broker.advance_clock(601)
            assert not is_served(wire)


def test_a_broker_that_would_refuse_the_token_gives_none():
    with EmbeddedBroker() as broker, pytest.raises(KbrokerError, match="mechanisms=OAUTHBEARER"):
        broker.oauth_token("ann")

"""Each image's documented examples start kbroker, with only addresses and paths changed."""

import pytest
from confluent_kafka import Producer

from kbroker.cli.health import is_published
from kbroker.config.listeners import parse_address
from kbroker.config.security import AUTHORIZER
from tests.support.commands import Commands
from tests.support.image_examples import (
    CONFLUENT_KERBEROS,
    EXAMPLES,
    Container,
    Example,
    client_settings,
)
from tests.support.waiting import wait_until

# librdkafka's codes for a connection that ended before or in the login.
KEPT_OUT = {"_AUTHENTICATION", "_SSL", "_TRANSPORT", "_ALL_BROKERS_DOWN"}


def outcome(address, settings):
    """Of producing one record: "delivered", or the name of the first error."""
    events = []
    writer = Producer(
        {
            "bootstrap.servers": address,
            "log_level": 0,
            "error_cb": lambda error: events.append(error.name()),
            **settings,
        }
    )
    writer.produce(
        "t",
        b"v",
        on_delivery=lambda error, _: events.append(error.name() if error else "delivered"),
    )

    def has_ended():
        writer.poll(0.01)
        return events

    wait_until(has_ended)
    return events[0]


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_stock_client_gets_in_only_with_its_credentials(name, tmp_path):
    example = EXAMPLES[name]
    container = Container(tmp_path, example.variables)
    address = container.address(example.port)
    lacking = [Example({}, 0)] if example.protocol != "PLAINTEXT" else []
    if example.login:
        lacking.append(example._replace(login=(example.login[0], "bitnami")))
    if example.needs_certificate:
        lacking.append(example._replace(needs_certificate=False))
    with container.running():
        assert outcome(address, client_settings(container, example)) == "delivered"
        for each in lacking:
            assert outcome(address, client_settings(container, each)) in KEPT_OUT
        health = container.check_health()
        assert address in health.stdout, health.stderr


def test_confluents_kerberos_example_stops(tmp_path):
    ended = Container(tmp_path, CONFLUENT_KERBEROS).run("serve")
    assert ended.returncode == 2
    assert "sasl.enabled.mechanisms must be" in ended.stderr


def test_bitnamis_users_have_scram_and_acls_and_keep_a_changed_password(tmp_path):
    variables = {
        "KAFKA_CFG_LISTENERS": "CLIENT://:9092",
        "KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP": "CLIENT:SASL_PLAINTEXT",
        "KAFKA_CFG_AUTHORIZER_CLASS_NAME": AUTHORIZER,
        "KAFKA_CFG_SUPER_USERS": "User:admin",
        "KAFKA_CLIENT_USERS": "admin,ann",
        "KAFKA_CLIENT_PASSWORDS": "first,second",
    }
    container = Container(tmp_path, variables)

    def attempt(*login):
        example = Example({}, 0, "SASL_PLAINTEXT", login)
        return outcome(
            container.address(9092), client_settings(container, example, "SCRAM-SHA-512")
        )

    with container.running():
        assert attempt("admin", "first") == "delivered"
        assert attempt("ann", "second") == "TOPIC_AUTHORIZATION_FAILED"
    data_dir = str(tmp_path / "bitnami/kafka/data")
    Commands()("users", "set", "admin", "--data-dir", data_dir, stdin=b"changed")
    with container.running():
        assert attempt("admin", "changed") == "delivered"
        assert attempt("admin", "first") == "_AUTHENTICATION"


def advertising_another_port(protocol, tmp_path):
    variables = {
        "KAFKA_LISTENERS": f"{protocol}://:9092",
        "KAFKA_ADVERTISED_LISTENERS": f"{protocol}://localhost:29092",
    }
    if protocol == "SSL":
        variables["KAFKA_SSL_KEYSTORE_LOCATION"] = str(tmp_path / "broker.pem")
    return Container(tmp_path, variables)


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SASL_PLAINTEXT", "SSL"])
def test_health_check_fails_if_the_advertised_address_is_not_served(protocol, tmp_path):
    container = advertising_another_port(protocol, tmp_path)
    with container.running():
        health = container.check_health()
    assert health.returncode == 1
    assert container.address(29092) in health.stderr
    assert "check advertised.listeners" in health.stderr


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SASL_PLAINTEXT", "SSL"])
def test_health_check_passes_for_a_port_that_is_published_under_another_number(protocol, tmp_path):
    container = advertising_another_port(protocol, tmp_path)
    # The broker stays on loopback. Only the check is told of a listener on every interface.
    on_all = container.environment["KAFKA_LISTENERS"].replace("127.0.0.1", "")
    with container.running():
        container.environment["KAFKA_LISTENERS"] = on_all
        health = container.check_health()
    assert health.returncode == 0, health.stderr
    assert f"Not checked from inside the container: {container.address(29092)}" in health.stdout
    assert container.check_health().returncode == 1


@pytest.mark.parametrize(
    ("bind", "advertised", "expected"),
    [
        (":9092", "localhost:29092", True),
        ("kafka:9092", "[::1]:29092", True),
        (":9092", "localhost:9092", False),
        (":9092", "kafka:29092", False),
        ("localhost:9092", "localhost:29092", False),
    ],
)
def test_which_addresses_only_a_client_outside_can_judge(bind, advertised, expected):
    assert is_published(parse_address(bind, ""), parse_address(advertised, "")) == expected

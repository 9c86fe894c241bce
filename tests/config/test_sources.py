import logging

import pytest

from kbroker.config.broker import topic_defaults
from kbroker.config.sources import OnUnknown, SettingsSource, environment_source, merge
from kbroker.errors import ConfigError


@pytest.fixture(autouse=True)
def _hear_everything(caplog):
    caplog.set_level(logging.DEBUG)


def file(values):
    return SettingsSource("the file", values, OnUnknown.WARN)


def flags(values):
    return SettingsSource("the flags", values)


def test_later_source_wins_and_is_named(caplog):
    config = merge([file({"num.partitions": 2, "broker.id": 7}), flags({"num.partitions": 3})])
    assert (config.num_partitions, config.node_id) == (3, 7)
    assert caplog.messages == ["node.id='7', from the file", "num.partitions='3', from the flags"]


def test_variables_are_spelled_as_in_kafkas_image():
    source = environment_source({"KAFKA_A_B__C___D": "1", "MY_KAFKA_X": "2", "PATH": "3"})
    assert source.values == {"a.b_c-d": "1"}


def test_variables_of_applications_are_passed_over_in_silence(caplog):
    names = ["BOOTSTRAP_SERVERS", "HEAP_OPTS", "PORT", "SASL_PASSWORD", "SECURITY_PROTOCOL", ""]
    assert merge([environment_source({f"KAFKA_{name}": "x" for name in names})]).given == {}
    assert caplog.messages == []


def test_slip_is_refused_in_flags_and_pointed_out_in_a_file(caplog):
    with pytest.raises(ConfigError, match=r"did you mean num\.partitions\?"):
        merge([flags({"num.partition": 2})])
    assert merge([file({"num.partition": 2})]).num_partitions == 1
    assert "did you mean num.partitions?" in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("create.topic.policy.class.name", "com.example.Policy"),
        ("principal.builder.class", "com.example.Builder"),
        ("delegation.token.secret.key", "hunter2"),
        ("listener.name.client.gssapi.sasl.jaas.config", 'password="hunter2";'),
    ],
)
def test_security_that_would_be_ignored_stops_the_start(caplog, name, value):
    with pytest.raises(ConfigError, match=f"{name}.*the file") as error:
        merge([file({name: value})])
    assert value not in str(error.value) + caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AUTHORIZER_CLASS_NAME", "com.example.Authorizer"),
        ("ALLOW_EVERYONE_IF_NO_ACL_FOUND", "false"),
        ("SECURITY_INTER_BROKER_PROTOCOL", "SSL"),
        ("PRINCIPAL_BUILDER_CLASS", "com.example.Builder"),
    ],
)
def test_brokers_own_security_counts_in_the_environment_too(name, value):
    with pytest.raises(ConfigError, match=name.lower().replace("_", ".")):
        merge([environment_source({f"KAFKA_{name}": value})])


def test_security_that_is_turned_off_is_accepted():
    off = {"ssl.client.auth": "none", "security.inter.broker.protocol": "PLAINTEXT"}
    assert not merge([file({**off, "authorizer.class.name": ""})]).authorizer


def test_values_of_foreign_settings_are_never_logged(caplog):
    merge([file({"zookeeper.ssl.keystore.password": "hunter2", "vault.token": "hunter2"})])
    assert len(caplog.messages) == 2
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("num.partitions", "0", "whole number from 1"),
        ("num.partitions", "3 # three", "whole number"),
        ("log.retention.hours", "1.5", "whole number"),
        ("auto.create.topics.enable", "yes", "true or false"),
        ("log.cleaner.min.cleanable.ratio", "nan", "from 0 to 1"),
        ("durability", "never", "fsync, os"),
        ("log.dirs", "/a,/b", "several"),
        ("log.dirs", None, "None"),
    ],
)
def test_bad_value_names_its_setting_and_source(name, value, cause):
    with pytest.raises(ConfigError, match=f"{name}.*the file") as error:
        merge([file({name: value})])
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("values", "retention_ms"),
    [
        ({"log.retention.minutes": 2, "log.retention.hours": 1}, "120000"),
        ({"log.retention.ms": " 5 ", "log.retention.minutes": 2}, "5"),
        ({"log.retention.hours": -1}, "-1"),
    ],
)
def test_finest_unit_of_retention_wins(values, retention_ms):
    assert topic_defaults(merge([file(values)]).given) == {"retention.ms": retention_ms}


def test_replacing_the_listeners_drops_their_advertised_addresses_and_says_so(caplog):
    stored = file({"listeners": "PLAINTEXT://:9092", "advertised.listeners": "PLAINTEXT://db:9092"})
    (listener,) = merge([stored, flags({"listeners": "PLAINTEXT://localhost:1"})]).listeners
    assert listener.advertised is None
    assert "advertised.listeners in the file is not used" in caplog.text


def test_placeholder_of_a_config_provider_is_refused():
    with pytest.raises(ConfigError, match=r"log\.dirs .* config provider"):
        merge([file({"config.providers": "env", "log.dirs": "${env:DATA}"})])


def test_settings_of_the_controllers_listener_and_listeners_limits_are_set_aside():
    values = {
        "listener.name.quorum.ssl.keystore.location": "/keys",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.internal.max.connections": 100,
    }
    config = merge([file(values), flags({"controller.listener.names": "QUORUM"})])
    assert list(config.given) == ["controller.listener.names"]
    with pytest.raises(ConfigError, match="none of the listeners"):
        merge([file(values)])


def test_near_miss_of_a_replication_setting_gets_a_suggestion():
    with pytest.raises(ConfigError, match=r"did you mean .?replication\.factor\.cap\.enable"):
        merge([flags({"replication.factor.cap.enabled": "true"})])


@pytest.mark.parametrize(
    "source",
    [
        environment_source({"KAFKA_SASL_JAAS_CONFIG": "${file:/run/secrets:jaas}"}),
        environment_source({"KAFKA_SSL_CLIENT_AUTH": "true"}),
        SettingsSource("a file", {"ssl.client.auth": ""}),
        SettingsSource("a file", {"listener.name.absent.ssl.client.auth": "none"}),
    ],
)
def test_security_settings_that_ask_nothing_of_a_plain_broker_do_not_stop_it(source):
    assert merge([source]).client_auth == "none"

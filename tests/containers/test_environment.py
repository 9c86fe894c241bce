"""What `kbroker serve` makes of an environment, without starting a broker."""

import argparse
import logging
import os

import pytest

from kbroker.cli import serve
from kbroker.cli.serve_settings import settings_of
from kbroker.config.security import AUTHORIZER
from kbroker.config.sources import SettingsSource, merge
from kbroker.errors import ConfigError
from kbroker.security.jaas import jaas_options, jaas_sections

PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SASL = "SASL_PLAINTEXT://localhost:9092"
PLAIN_JAAS = "listener.name.sasl_plaintext.plain.sasl.jaas.config"
TWO = {
    "KAFKA_ADVERTISED_LISTENERS": "IN://kafka:29092,OUT://localhost:9092",
    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "IN:PLAINTEXT,OUT:PLAINTEXT",
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(variables, *flags, in_container=False, files=None):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        root = {"KBROKER_CONTAINER_ROOT": str(tmp_path)} if in_container else {}
        serve.declare(parser := argparse.ArgumentParser())
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path)
            patch.setattr(os, "environ", variables | root)
            return settings_of(parser.parse_args(flags))

    return read


def binds(config):
    return [str(each.bind) for each in config.listeners]


def jaas_flag(path):
    return {"KAFKA_OPTS": f"-Xmx1G -Djava.security.auth.login.config={path} -Dother=1"}


@pytest.mark.parametrize(
    ("variables", "in_container", "elsewhere"),
    [
        ({}, [":9092"], ["localhost:9092"]),
        (TWO, [":29092", ":9092"], ["localhost:29092", "localhost:9092"]),
        (TWO | {"KAFKA_LISTENERS": ""}, [":29092", ":9092"], ["localhost:29092", "localhost:9092"]),
        ({"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://[::1]:1"}, [":1"], ["[::1]:1"]),
        ({"KAFKA_CFG_ADVERTISED_LISTENERS": "PLAINTEXT://10.0.0.1:1"}, [":1"], ["localhost:1"]),
        ({"KAFKA_CFG_LISTENERS": "PLAINTEXT://:1,CONTROLLER://:2"}, [":1"], ["localhost:1"]),
        ({"KAFKA_LISTENERS": "PLAINTEXT://:1"}, [":1"], [":1"]),
    ],
)
def test_listeners_reach_the_network_only_in_a_container(read, variables, in_container, elsewhere):
    assert binds(read(variables, in_container=True)) == in_container
    assert binds(read(variables)) == elsewhere


def test_flags_and_files_bind_what_they_bound_in_the_first_release(read):
    advertised = {"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://db:1"}
    files = {"a": "advertised.listeners=PLAINTEXT://db:1", "b": "listeners=PLAINTEXT://:2"}
    assert binds(read(advertised, "--advertise", "db:3")) == ["localhost:9092"]
    assert binds(read({}, "--config", "a", files=files)) == ["localhost:9092"]
    assert binds(read(advertised, "--config", "b")) == [":2"]
    (listener,) = read(advertised, "--listen", "localhost:4").listeners
    assert (str(listener.bind), str(listener.advertised)) == ("localhost:4", "db:1")


def test_each_image_has_its_own_data_folder_unless_there_is_data(read, tmp_path):
    bitnami, usual = {"KAFKA_CFG_NODE_ID": "0"}, str(tmp_path / "var/lib/kafka/data")
    assert read({}, in_container=True).data_dir == usual
    assert read(bitnami, in_container=True).data_dir == str(tmp_path / "bitnami/kafka/data")
    assert read(bitnami).data_dir == "kbroker-data"
    assert read(bitnami, in_container=True, files={f"{usual}/lock": ""}).data_dir == usual


@pytest.mark.parametrize("between", [" \\\n  ", " \\ ", "\n"])
@pytest.mark.parametrize("in_container", [True, False])
def test_jaas_value_over_several_lines(read, between, in_container):
    value = between.join([PLAIN, 'user_a="1"', 'user_b="2";\n'])
    variables = {"KAFKA_LISTENER_NAME_SASL__PLAINTEXT_PLAIN_SASL_JAAS_CONFIG": value}
    config = read(variables | {"KAFKA_LISTENERS": SASL}, in_container=in_container)
    assert jaas_options(config.given[PLAIN_JAAS]) == {"user_a": "1", "user_b": "2"}


def test_other_backslashes_are_escapes_only_in_a_container(read):
    assert read({"KAFKA_BROKER_RACK": r"a\\b"}, in_container=True).rack == r"a\b"
    assert read({"KAFKA_BROKER_RACK": r"a\\b"}).rack == r"a\\b"
    with pytest.raises(ConfigError, match="KAFKA_BROKER_RACK has a bad"):
        read({"KAFKA_BROKER_RACK": r"\users"}, in_container=True)


def test_jaas_file_has_comments_several_modules_and_sections_for_listeners(read):
    text = f"""// users
        KafkaClient {{ {PLAIN} username="app" password="x"; }};
        KafkaServer {{ com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true;
          {PLAIN} /* user_old="1" */ user_ann="a//b;}}"; }};
        other.KafkaServer {{ {PLAIN} user_bob="b"; }};"""
    variables = {
        "KAFKA_LISTENERS": f"{SASL},OTHER://localhost:1,OWN://localhost:2",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "OTHER:SASL_PLAINTEXT,OWN:SASL_PLAINTEXT",
        "KAFKA_LISTENER_NAME_OWN_SASL_JAAS_CONFIG": f'{PLAIN} user_cy="c";',
    }
    given = read(variables | jaas_flag("j"), files={"j": text}).given
    assert {name: jaas_options(each) for name, each in given.items() if "jaas" in name} == {
        PLAIN_JAAS: {"user_ann": "a//b;}"},
        "listener.name.other.plain.sasl.jaas.config": {"user_bob": "b"},
        "listener.name.own.sasl.jaas.config": {"user_cy": "c"},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read the.conf"),
        (f'KafkaServer {{ {PLAIN} user_a="hunter2" }};', "the.conf needs the form"),
        ('KafkaServer { my.Module required a="hunter2"; };', "the.conf has no KafkaServer entry"),
        (f'KafkaServer {{ {PLAIN} user_a="${{hunter2}}"; }};', "the.conf has a .* placeholder"),
    ],
)
def test_jaas_file_that_cannot_be_honoured_is_named(read, text, cause):
    with pytest.raises(ConfigError, match=cause) as error:
        read({"KAFKA_LISTENERS": SASL} | jaas_flag("the.conf"), files=text and {"the.conf": text})
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("text", ["A {", "A { b; } c", '"', 'A { "' + "a " * 100_000])
def test_damaged_jaas_text_is_refused(text):
    with pytest.raises(ValueError):
        jaas_sections(text)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"KAFKA_CLIENT_USERS": "a", "KAFKA_CLIENT_PASSWORDS": "b"}, "KAFKA_CLIENT_PASSWORDS asks"),
        ({"KAFKA_CLIENT_PASSWORDS_FILE": "absent"}, "cannot read absent"),
        ({"KAFKA_SASL_ENABLED_MECHANISMS": "PLAIN"}, "which no listener has"),
        ({"KAFKA_SSL_KEYSTORE_FILENAME": "a.jks"}, "which no listener has"),
        ({"KAFKA_CFG_SSL_CLIENT_AUTH": "required"}, "which no listener has"),
        ({"KAFKA_CFG_NODE_ID": "0", "KAFKA_TLS_CLIENT_AUTH": "required"}, "which no listener has"),
        ({"KAFKA_CFG_AUTHORIZER_CLASS_NAME": "my.Authorizer"}, "authorizer.class.name must"),
        ({"KAFKA_CFG_SSL_CIPHER_SUITES": "A"}, "cannot provide"),
        ({"KAFKA_LISTENER_NAME_PLAINTEXT_PLAIN_SASL_JAAS_CONFIG": PLAIN}, "which no listener has"),
        ({"KAFKA_SASL_OAUTHBEARER_JWKS_ENDPOINT_URL": "file:keys"}, "which no listener has"),
        ({"ALLOW_PLAINTEXT_LISTENER": "no"}, "forbids"),
        ({"KAFKA_AUTHORISER_CLASS_NAME": AUTHORIZER}, "did you mean authorizer.class.name"),
        ({"KAFKA_CFG_LISTENER": SASL}, "did you mean listeners"),
        ({"KAFKA_CFG_LISTENERS": SASL, "KAFKA_LISTENERS": "PLAINTEXT://:1"}, "overridden"),
        ({"KAFKA_CFG_LISTENERS": SASL, "KAFKA_MOUNTED_CONF_DIR": "mount"}, "overridden"),
        ({"KAFKA_CFG_LISTENERS": SASL, "KAFKA_CLIENT_USERS": "a"}, "one password for each"),
        (jaas_flag("j"), "KafkaServer in j asks"),
    ],
)
@pytest.mark.parametrize("in_container", [True, False])
def test_no_wish_for_protection_ends_in_an_open_broker(read, variables, cause, in_container):
    files = {"j": f'KafkaServer {{ {PLAIN} user_a="b"; }};', "mount/server.properties": ""}
    with pytest.raises(ConfigError, match=cause):
        read(variables, in_container=in_container, files=files)


def test_nothing_that_the_images_add_replaces_a_secured_listener(read):
    files = {"secured": f"listeners={SASL}"}
    assert read({}, "--config", "secured", in_container=True, files=files).listeners[0].uses_sasl
    with pytest.raises(ConfigError, match="overridden"):
        read({"KAFKA_CFG_LISTENERS": "PLAINTEXT://:1"}, "--config", "secured")
    with pytest.raises(ConfigError, match="--listen would serve without"):
        read({"KAFKA_ADVERTISED_LISTENERS": SASL}, "--listen", "localhost:1")


@pytest.mark.parametrize("name", ["SSL_CLIENT_AUTH", "SSL_CIPHER_SUITES", "TLS_CLIENT_AUTH"])
def test_in_a_container_no_variable_is_an_applications(read, name):
    assert read({f"KAFKA_{name}": "required"}).given == {}
    with pytest.raises(ConfigError, match="asks for"):
        read({f"KAFKA_{name}": "required"}, in_container=True)


def test_an_applications_variables_change_nothing(read, caplog):
    caplog.set_level(logging.DEBUG)
    names = "SSL_CERTIFICATE_LOCATION SSL_CLIENT_CERT SSL_KEY_LOCATION BROKER_USER GROUP_ID TOPIC"
    variables = {f"KAFKA_{name}": "x" for name in names.split()} | jaas_flag("j")
    assert read(variables, files={"j": f'KafkaClient {{ {PLAIN} username="a"; }};'}).given == {}
    assert caplog.messages == []


@pytest.mark.parametrize("prefix", ["KAFKA_", "KAFKA_CFG_"])
def test_near_miss_gets_a_suggestion(read, caplog, prefix):
    assert read({f"{prefix}LOG_RETENTION_HOUR": "1"}).given == {}
    assert "did you mean log.retention.hours?" in caplog.text


def test_bitnamis_users_come_from_files_too_and_none_gets_the_public_password(read):
    variables = {
        "KAFKA_CFG_LISTENERS": SASL,
        "KAFKA_CFG_INTER_BROKER_LISTENER_NAME": "SASL_PLAINTEXT",
    }
    assert "bitnami" not in str(read(variables).given)
    variables |= {"KAFKA_CLIENT_USERS": "a; b", "KAFKA_CLIENT_PASSWORDS_FILE": "p"}
    config = read(variables, files={"p": '1,"\\2\n'})
    assert jaas_options(config.given[PLAIN_JAAS]) == {"user_a": "1", "user_b": '"\\2'}
    assert config.initial_users == {"a": "1", "b": '"\\2'}


def test_bitnami_spells_a_listeners_name_with_single_underscores(read):
    own = {"KAFKA_CFG_LISTENER_NAME_SASL_PLAINTEXT_PLAIN_SASL_JAAS_CONFIG": f'{PLAIN} user_a="1";'}
    assert jaas_options(read(own | {"KAFKA_CFG_LISTENERS": SASL}).given[PLAIN_JAAS]) == {
        "user_a": "1"
    }


def test_oauthbearer_comes_from_variables_and_a_jaas_file(read):
    entry = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
    variables = {"KAFKA_CFG_LISTENERS": SASL, "KAFKA_CFG_SASL_ENABLED_MECHANISMS": "OAUTHBEARER"}
    variables[
        "KAFKA_CFG_LISTENER_NAME_SASL_PLAINTEXT_OAUTHBEARER_SASL_OAUTHBEARER_EXPECTED_ISSUER"
    ] = "a"
    given = read(variables | jaas_flag("j"), files={"j": f"KafkaServer {{ {entry} }};"}).given
    assert given["listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config"] == entry
    assert given["listener.name.sasl_plaintext.oauthbearer.sasl.oauthbearer.expected.issuer"] == "a"


def test_bitnamis_mounted_file_replaces_its_variables(read, caplog):
    files = {"bitnami/kafka/config/server.properties": "node.id=5"}
    config = read({"KAFKA_CFG_NUM_PARTITIONS": "3"}, in_container=True, files=files)
    assert (config.node_id, config.num_partitions) == (5, 1)
    assert "in place of the KAFKA_CFG_* variables" in caplog.text


@pytest.mark.parametrize(
    "name",
    [
        "sasl.kerberos.min.time.before.relogin",
        "ssl.secure.random.implementation",
        "ssl.keymanager.algorithm",
        "listener.name.plaintext.gssapi.sasl.kerberos.service.name",
    ],
)
def test_settings_that_only_tune_security_are_no_wish_for_it(name):
    assert merge([SettingsSource("flags", {name: "60000"})]).given == {}


@pytest.mark.parametrize("text", ["a=hunter2", '["hunter2"]', '{"hunter2": ""}', '{"hunter2": 1}'])
def test_malformed_initial_users_are_refused_and_not_repeated(text):
    with pytest.raises(ConfigError, match="needs the form") as error:
        merge([SettingsSource("flags", {"sasl.scram.initial.users": text})])
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"KAFKA_LISTENERS": "SSL://:1"} | jaas_flag("j"), "KafkaServer in j asks for SASL"),
        ({"KAFKA_LISTENERS": SASL, "KAFKA_SSL_KEYSTORE_FILENAME": "a"}, "asks for TLS"),
        ({"KAFKA_CFG_LISTENERS": SASL, "KAFKA_CFG_SSL_CLIENT_AUTH": "required"}, "asks for TLS"),
        (
            {
                "KAFKA_CFG_LISTENERS": "SSL://:1",
                "KAFKA_CFG_SSL_CLIENT_AUTH": "none",
                "KAFKA_TLS_CLIENT_AUTH": "required",
            },
            "overridden",
        ),
    ],
)
def test_one_kind_of_protection_does_not_stand_in_for_another(read, variables, cause):
    with pytest.raises(ConfigError, match=cause):
        read(variables, in_container=True, files={"j": f'KafkaServer {{ {PLAIN} user_a="b"; }};'})


@pytest.mark.parametrize(
    "files", [None, {"bitnami/kafka/config/server.properties": "listeners=SSL://:1"}]
)
def test_bitnamis_client_auth_for_one_listener_is_honoured(read, files):
    variables = {"KAFKA_CFG_LISTENERS": "SSL://:1", "KAFKA_TLS_SSL_CLIENT_AUTH": "required"}
    config = read(variables, in_container=True, files=files)
    assert config.given["listener.name.ssl.ssl.client.auth"] == "required"


@pytest.mark.parametrize("flags", [[], ["--listen", "localhost:1"]])
def test_advertise_does_not_replace_a_derived_secured_listener(read, flags):
    variables = {"KAFKA_ADVERTISED_LISTENERS": SASL}
    with pytest.raises(ConfigError, match="--advertise is without TLS or SASL"):
        read(variables, "--advertise", "kafka:9092", *flags, in_container=True)


def test_a_password_in_place_of_its_files_name_is_not_shown(read):
    variables = {"KAFKA_LISTENERS": "SSL://:1", "KAFKA_SSL_KEY_CREDENTIALS": "hunter2"}
    with pytest.raises(ConfigError, match="KAFKA_SSL_KEY_CREDENTIALS must name a file") as refusal:
        read(variables, in_container=True)
    assert "hunter2" not in str(refusal.value)

"""OAUTHBEARER: the Java client's login, and real Kafka's verdicts on the same tokens."""

import subprocess

from compat.harness.kafka_jars import TOOL_JVM_FLAGS, java_command
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from compat.harness.real_kafka import ShortLivedKafka
from kbroker.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest
from kbroker.testing import EmbeddedBroker
from tests.support.commands import Commands
from tests.support.oauth import (
    WITH_OAUTH,
    IdentityProvider,
    bad_tokens,
    first_message,
    good_tokens,
    is_served,
    java_login,
)
from tests.support.secured import properties_file
from tests.support.wire import Wire

ALLOWED_URLS = "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls"


def test_the_java_client_logs_in_at_the_test_kits_issuer(tmp_path):
    with EmbeddedBroker(WITH_OAUTH, topics=["t"]) as broker:
        url = broker.oauth_token_url
        file = properties_file(tmp_path / "client", java_login(url, extension_pool="one"))
        command = java_command(
            "org.apache.kafka.tools.ConsoleProducer",
            *("--bootstrap-server", broker.bootstrap_servers, "--command-config", file),
            *("--topic", "t"),
            jvm_flags=[*TOOL_JVM_FLAGS, f"{ALLOWED_URLS}={url}"],
        )
        subprocess.run(command, input=b"first\n", check=True, timeout=120)
        assert [each.value for each in broker.read("t")] == [b"first"]


def verdict(broker, message):
    with Wire(broker.bootstrap_servers) as wire:
        wire.call(SaslHandshakeRequest("OAUTHBEARER"))
        reply = wire.call(SaslAuthenticateRequest(message))
        steps = [reply.error_code, reply.auth_bytes, round(reply.session_lifetime_ms / 3_600_000)]
        if reply.auth_bytes:
            failure = wire.call(SaslAuthenticateRequest(b"\x01"))
            steps += [failure.error_code, failure.error_message]
        return [*steps, is_served(wire)]


def test_the_same_settings_take_and_refuse_the_same_tokens(tmp_path):
    with IdentityProvider() as provider:
        settings = provider.broker_settings("client") | {
            "listener.security.protocol.map": "CLIENT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "CLIENT",
        }
        port, controller_port = free_ports(2)
        client = f"CLIENT://127.0.0.1:{port}"
        listeners = f"{client},CONTROLLER://127.0.0.1:{controller_port}"
        kafka = ShortLivedKafka(settings | {"listeners": listeners, "advertised.listeners": client})
        kafka.port, kafka.controller_port = port, controller_port
        kafka.jvm_flags += (f"{ALLOWED_URLS}={provider.url}/keys,{provider.url}/token",)
        with kafka, KbrokerProcess(settings | {"listeners": "CLIENT://127.0.0.1:0"}) as kbroker:
            good, token = good_tokens(provider), provider.token()
            tokens = {"just expired": provider.token(ttl_s=-1, iat=1)} | good | bad_tokens(provider)
            messages = {name: first_message(each) for name, each in tokens.items()} | {
                "own identity": first_message(token, "a=ann"),
                "another identity": first_message(token, "a=admin"),
                "cut short": first_message(token)[:-1],
            }
            theirs, ours = {}, {}
            for name, message in messages.items():
                theirs[name], ours[name] = verdict(kafka, message), verdict(kbroker, message)
            file = properties_file(tmp_path / "client", java_login(f"{provider.url}/token"))
            Commands(kafka.bootstrap_servers)("topics", "list", "--command-config", file)
    assert ours == theirs
    assert {name for name, steps in theirs.items() if steps[-1]} == {*good, "own identity"}

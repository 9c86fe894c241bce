"""kbroker as a client with a token: its commands, its pipeline, and one broker to another."""

import asyncio
import socket

import pytest

from kbroker.config.oauth import TOKEN_URL
from kbroker.config.security import AUTHORIZER
from kbroker.errors import ConfigError
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.oauth_settings import for_java
from kbroker.pipeline.partition_producer import librdkafka_settings
from kbroker.security.client_security import ClientSecurity
from kbroker.security.oauth.client import OAuthBearerClient
from kbroker.security.oauth.settings import TokenSource
from kbroker.security.sasl import LoginError
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from tests.support.clock import FakeClock
from tests.support.commands import Commands
from tests.support.oauth import (
    WITH_OAUTH,
    IdentityProvider,
    java_login,
    librdkafka_login,
    oauth_jaas,
)
from tests.support.secured import properties_file

URL = "http://127.0.0.1:1/token"  # For settings that are only read.


@pytest.fixture
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def broker(provider):
    rights = {"authorizer.class.name": AUTHORIZER, "super.users": "User:ann;User:broker"}
    with EmbeddedBroker(WITH_OAUTH | provider.broker_settings() | rights, topics=["t"]) as broker:
        yield broker


def test_commands_log_in_with_either_clients_settings_or_a_file(broker, provider, tmp_path):
    kbroker, url = Commands(broker.bootstrap_servers), f"{provider.url}/token"
    java = properties_file(tmp_path / "java", java_login(url))
    librdkafka = properties_file(tmp_path / "librdkafka", librdkafka_login(url))
    (token := tmp_path / "token").write_text(provider.token() + "\n")
    file = properties_file(tmp_path / "file", java_login(token.as_uri()))
    kbroker("produce", "t", "--command-config", java, stdin=b"first\n")
    kbroker("import-kafka", "--data-dir", tmp_path / "copy", "--command-config", librdkafka)
    assert kbroker("consume", "t", "--command-config", file) == "first\n"
    assert provider.token_requests == [{"grant_type": "client_credentials", "scope": "orders"}] * 2
    with EmbeddedBroker(data_dir=tmp_path / "copy") as copy:
        assert [each.value for each in copy.read("t")] == [b"first"]


def test_a_command_says_why_it_has_no_token(broker, provider, tmp_path):
    def complaint(settings):
        file = properties_file(tmp_path / "client", settings)
        return Commands(broker.bootstrap_servers).error("topics", "list", "--command-config", file)

    line = complaint(java_login(f"{provider.url}/token", clientSecret="hunter2"))
    assert "401 (invalid_client)" in line and "hunter2" not in line
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unserved.getsockname()[1]}/token"
        assert f"no token came from {url}" in complaint(java_login(url))
    (token := tmp_path / "token").write_text(provider.token(aud="web"))
    assert "invalid_token" in complaint(java_login(token.as_uri()))


def test_a_token_is_shared_and_renewed_and_outlasts_an_outage(provider):
    clock, sent = FakeClock(), []
    provider.now_s = lambda: clock.now_ms() / 1000
    client = OAuthBearerClient(TokenSource.of(librdkafka_login(f"{provider.url}/token")), clock)

    async def send(message):
        sent.append(message)
        return b""

    async def requests_after(seconds):
        clock.advance(seconds * 1000)
        await asyncio.gather(*(client.log_in(send) for _ in range(3)))
        return len(provider.token_requests)

    async def story():
        assert [await requests_after(each) for each in (0, 2879, 1)] == [1, 1, 2]
        provider.status = 503
        assert await requests_after(3599) == 3
        with pytest.raises(LoginError, match="503") as error:
            await requests_after(1)
        assert error.value.is_retriable

    asyncio.run(story())
    assert len(set(sent)) == 2 and sent[0].endswith(b"\x01cluster=one\x01pool=two\x01\x01")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({TOKEN_URL: ""}, f"needs {TOKEN_URL}"),
        ({"sasl.jaas.config": oauth_jaas(clientId="ann")}, "clientSecret"),
        ({"sasl.login.callback.handler.class": "com.example.Login"}, "no Java classes"),
        ({"sasl.oauthbearer.assertion.file": "assertion"}, "another grant"),
        ({"sasl.oauthbearer.extensions": "auth=x"}, "extension"),
    ],
)
def test_a_login_that_cannot_work_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        ClientSecurity.of(java_login(URL) | settings)


def test_the_pipeline_gives_each_of_its_clients_the_same_login():
    given = librdkafka_login(URL) | {"sasl.oauthbearer.client.secret": 'a"b\\c;'}
    java = for_java(given)
    assert for_java(java) == java and "sasl.oauthbearer.client.secret" not in java
    given["sasl.mechanism"] = given.pop("sasl.mechanisms")
    assert librdkafka_settings(java).items() >= given.items()
    with pytest.raises(PipelineError, match="only with client credentials"):
        librdkafka_settings(java_login("file:///token"))


@pytest.mark.parametrize("tokens", ["the provider's", "the kit's", "unsecured"])
def test_brokers_log_in_to_one_another_past_the_end_of_a_token(provider, tokens):
    settings = {
        "the provider's": provider.broker_settings(),
        "the kit's": {},
        "unsecured": {"sasl.jaas.config": oauth_jaas(unsecuredLoginStringClaim_sub="broker")},
    }[tokens]
    rights = {"authorizer.class.name": AUTHORIZER, "super.users": "User:broker"}
    settings = WITH_OAUTH | settings | rights | {"min.insync.replicas": 2}
    with EmbeddedCluster(2, settings, topics=["t"]) as cluster:
        cluster.produce("t", "before")
        real_s = provider.now_s
        provider.now_s = lambda: real_s() + 3610
        cluster.advance_clock(3610)
        cluster.produce("t", "after")
        assert [each.value for each in cluster.read("t", 2)] == [b"before", b"after"]


@pytest.mark.parametrize(
    "own",
    [
        {"sasl.login.callback.handler.class": "com.example.Login"},
        {"sasl.oauthbearer.assertion.file": "assertion.jwt"},
    ],
)
def test_the_pipeline_leaves_a_login_that_only_java_knows_as_it_is(own):
    given = java_login("https://127.0.0.1/token") | own
    given["sasl.oauthbearer.client.credentials.client.id"] = "ann"
    assert for_java(given) == given
    with pytest.raises(PipelineError, match="refused"):
        for_java(librdkafka_login("https://127.0.0.1/token") | own)

"""ACLs on channels' names, tokens, and pages of other origins."""

import hmac
from base64 import urlsafe_b64decode

import jwt
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from kbroker.config.broker import BrokerConfig
from kbroker.errors import ConfigError
from kbroker.extensions.channels.http import tokens
from tests.support.channels import Channels, path_of
from tests.support.clock import FakeClock
from tests.support.commands import Commands
from tests.support.http import WITH_HTTP
from tests.support.secured import SecuredNode, add_user, java_settings, properties_file
from tests.support.snippets import blocks, shell

SECRET, PAGE = "s" * 64, "https://app.example"
SETTINGS = {"channels.token.secret": SECRET, "channels.allowed.origins": PAGE}
ROOM, HISTORY = path_of("room"), path_of("room", "/history")
ENDED = EOFError, ConnectionError, ConnectionClosed


class Site(SecuredNode):
    def api(self, user=None):
        return Channels(self.web.url, user)

    def acls(self, action, *arguments):
        config = properties_file(self.data_dir.parent / "admin", java_settings("admin"))
        options = "--user", "ann", "--command-config", config
        Commands(self.address)("acls", action, *options, *arguments)

    def token(self, by="admin", **body):
        return self.api(by)("POST", "/v1/channel-tokens", body)["token"]

    def status(self, method, path, body=None, user=None, **options):
        with self.api(user).open(method, path, body, **options) as reply:
            return reply.status


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "data", WITH_HTTP | SETTINGS, clock=FakeClock()) as site:
        add_user(site.admin, "ann")
        yield site


@pytest.mark.parametrize(
    ("right", "method", "path", "body"),
    [
        ("write", "POST", ROOM, {"data": 1}),
        ("read", "GET", HISTORY, None),
        ("read", "GET", path_of("room", "/presence"), None),
        ("read", "GET", path_of("room", "/events"), None),
        ("delete", "DELETE", HISTORY, None),
        ("alter", "PUT", HISTORY, {}),
        ("alter", "POST", "/v1/channel-tokens", {"publish": ["room"]}),
    ],
)
def test_each_route_takes_its_right_on_the_channel(site, right, method, path, body):
    others = [f"--operation={each}" for each in {"read", "write", "delete", "alter"} - {right}]
    site.acls("add", "--channel", "room", *others)
    site.acls("add", "--channel", "roo", "--topic", "room", "--operation", "all")
    assert site.status(method, path, body, "ann") == 403
    site.acls("add", "--channel", "ro", "--prefixed", "--operation", right)
    assert site.status(method, path, body, "ann") == 200


def test_a_user_sees_and_uses_only_their_channels_and_is_named_in_them(site):
    site.acls("add", "--channel", "mine", "--consumer", "--producer")
    site.api("admin").publish("secret", 1)
    with site.api("ann").socket() as client:
        assert client.ask("subscribe", "secret")["status"] == 403
        assert client.ask("publish", "secret", data=1)["status"] == 403
        client.ask("subscribe", "mine")
        assert client.ask("publish", "mine", data=1)["user"] == "ann"
    assert [each["channel"] for each in site.api("ann").get("/v1/channels")["channels"]] == ["mine"]


def test_the_docs_rule_lets_a_backend_issue_tokens(site, tmp_path):
    config = properties_file(tmp_path / "admin", java_settings("admin"))
    login = {"KBROKER_BOOTSTRAP": site.address, "KBROKER_COMMAND_CONFIG": str(config)}
    shell(blocks("docs/channels.md")[1], tmp_path, {"backend": "ann"}, **login)
    token = site.token("ann", publish=["chat:*"])
    assert site.status("POST", path_of("chat:1"), {"data": 1}, token=token) == 200


def test_a_subscriber_that_loses_its_right_is_disconnected(site):
    site.acls("add", "--channel", "*", "--consumer")
    with site.api("ann").stream("room") as stream:
        stream.until("subscribed")
        site.acls("remove", "--channel", "*", "--consumer")
        site.api("admin").publish("room", "secret")
        with pytest.raises(ENDED):
            stream.next()


def test_a_token_allows_what_it_names_until_it_expires(site):
    token = site.token(user="bob", subscribe=["ro*"], publish=["room"], info={"a": 1}, ttl_s=60)
    assert jwt.decode(token, SECRET, ["HS256"], {"verify_exp": False})["sub"] == "bob"
    bearer = {"Authorization": f"Bearer {token}"}
    with site.api().socket(token=token) as client:
        assert client.ask("subscribe", "other")["status"] == 403
        client.ask("subscribe", "room")
        assert site.status("POST", ROOM, {"data": 1}, headers=bearer) == 200
        assert client.next()["user"] == "bob"
        (member,) = site.api().get(path_of("room", "/presence"), token=token)["members"]
        assert (member["user"], member["info"]) == ("bob", {"a": 1})
        assert site.status("POST", path_of("rooms"), {"data": 1}, headers=bearer) == 403
        for method, path in (
            ("DELETE", HISTORY),
            ("POST", "/v1/channel-tokens"),
            ("GET", "/v1/topics"),
        ):
            assert site.status(method, path, headers=bearer) == 401
        site.advance(60_000)
        with pytest.raises(ENDED):
            client.next()
    assert site.api().error("GET", HISTORY, token=token) == (401, "the token has expired")


@pytest.mark.parametrize("denied", ["read", "alter"])
def test_a_token_does_no_more_than_its_issuer_still_may(site, denied):
    site.acls("add", "--channel", "*", "--operation", "all")
    token = site.token("ann", subscribe=["*"])
    assert site.status("GET", HISTORY, token=token) == 200
    site.acls("add", "--channel", "room", "--operation", denied, "--deny")
    assert site.status("GET", HISTORY, token=token) == 403


@pytest.mark.parametrize(
    ("claims", "key", "algorithm", "status"),
    [
        ({}, SECRET, "HS256", 200),
        ({}, "t" * 64, "HS256", 401),
        ({}, SECRET, "HS512", 401),
        ({}, None, "none", 401),
        ({"exp": None}, SECRET, "HS256", 401),
        ({"exp": 1_700_000_060_000}, SECRET, "HS256", 401),
        ({"subscribe": "room"}, SECRET, "HS256", 401),
        ({"info": []}, SECRET, "HS256", 401),
        ({"info": {"a": float("nan")}}, SECRET, "HS256", 401),
        ({"nbf": 1_700_000_000}, SECRET, "HS256", 200),
        ({"nbf": 1_700_000_030}, SECRET, "HS256", 401),
        ({"nbf": "soon"}, SECRET, "HS256", 401),
        ({"nbf": float("nan")}, SECRET, "HS256", 401),
        ({"aud": "billing"}, SECRET, "HS256", 401),
        ({"exp": 1_700_000_060.5, "iat": 2**40, "jti": 7, "iss": "shop"}, SECRET, "HS256", 200),
    ],
)
def test_a_backend_signs_tokens_with_any_library(site, claims, key, algorithm, status):
    token = jwt.encode({"exp": 1_700_000_060, "subscribe": ["room"]} | claims, key, algorithm)
    assert site.status("GET", HISTORY, token=token) == status


def test_a_token_with_an_unknown_critical_extension_is_refused(site):
    claims, headers = {"exp": 1_700_000_060, "subscribe": ["room"]}, {"crit": ["ip"], "ip": "::1"}
    code, message = site.api().error(
        "GET", HISTORY, token=jwt.encode(claims, SECRET, headers=headers)
    )
    assert code == 401 and "critical" in message


def test_a_token_names_the_brokers_audience_or_none(tmp_path):
    settings = WITH_HTTP | SETTINGS | {"channels.token.audience": "chat"}
    with Site(tmp_path, settings, clock=FakeClock()) as site:

        def status(**claims):
            token = jwt.encode({"exp": 1_700_000_060, "subscribe": ["room"]} | claims, SECRET)
            return site.status("GET", HISTORY, token=token)

        assert [status(), status(aud="chat"), status(aud=["billing", "chat"])] == [200] * 3
        assert [status(aud="billing"), status(aud=["chatter"]), status(aud=7)] == [401] * 3


@pytest.mark.parametrize("secret", ["s" * 32, "s" * 64, "s" * 65, "ssh-rsa " + "A" * 100])
def test_any_secret_signs_as_plain_hmac_does(secret):
    signed, _, signature = tokens.sign(tokens.TokenClaims(60), secret).rpartition(".")
    assert urlsafe_b64decode(f"{signature}=") == hmac.digest(
        secret.encode(), signed.encode(), "sha256"
    )
    assert tokens.verify(f"{signed}.{signature}", secret, "", 0).exp == 60


def test_only_an_allowed_page_with_a_token_gets_in(site):
    token, page, other = site.token(subscribe=["room"]), {"Origin": PAGE}, {"Origin": "https://x"}
    for method in "OPTIONS", "GET":
        with site.api().open(method, HISTORY, headers=page, token=token) as reply:
            assert reply.status < 300 and reply.headers["Access-Control-Allow-Origin"] == PAGE
        with site.api().open(method, HISTORY, headers=other, token=token) as reply:
            assert reply.status == 403 and "Access-Control-Allow-Origin" not in reply.headers
    for path in HISTORY, "/v1/channels", "/v1/topics":
        assert site.status("GET", path, user="admin", headers=page) == 403
    site.api().socket(PAGE, token=token).close()
    with pytest.raises(InvalidStatus, match="403"):
        site.api().socket("https://x", token=token)


@pytest.mark.parametrize(
    "settings",
    [
        {"channels.token.secret": "short"},
        {"channels.allowed.origins": "app.example"},
        {"channels.allowed.origins": "https://app.example/"},
    ],
)
def test_settings_that_could_never_work_are_refused(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        BrokerConfig(settings)

"""Numbers keep every digit, whichever way they take."""

import json

import pytest

from kbroker.extensions.channels import checkpoints, events
from kbroker.extensions.channels.state import ChannelState
from kbroker.views import exact_json
from tests.support.channels import path_of
from tests.support.waiting import TIMEOUT_S

EXACT = r'[1234567890123456789,0.12345678901234567890,"NaN \" NaN",1.10,1e-400,{"NaN":1E+2}]'


def text_of(api, method, path, body=None):
    with api.open(method, path, body and body.encode()) as reply:
        assert reply.status == 200
        return reply.read().decode()


def test_a_publication_keeps_its_numbers_by_post_and_by_websocket(api):
    text_of(api, "POST", path_of("room"), f'{{"data": {EXACT}}}')
    with api.socket() as socket:
        socket.connection.send(f'{{"op": "publish", "channel": "room", "data": {EXACT}}}')
        assert socket.next()["event"] == "published"
    assert text_of(api, "GET", path_of("room", "/history")).count(EXACT) == 2


@pytest.mark.parametrize("node", [{"channels.token.secret": "s" * 32}], indirect=True)
def test_a_members_info_keeps_its_numbers(api):
    info = '{"balance": 0.12345678901234567890}'
    wanted = f'{{"subscribe": ["room"], "info": {info}}}'
    token = json.loads(text_of(api, "POST", "/v1/channel-tokens", wanted))["token"]
    with api.socket() as watcher:
        assert watcher.ask("subscribe", "room")["event"] == "subscribed"
        with api.stream("room", token=token):
            assert info in watcher.connection.recv(TIMEOUT_S)
            assert info in text_of(api, "GET", path_of("room", "/presence"))


def test_a_checkpoint_keeps_the_numbers_of_a_members_info():
    state, info = ChannelState(bytes(16), 0), exact_json.loads(f'{{"n": {EXACT}}}')
    state.add_member(events.Joined("room", "client", 1, "ann", info))
    *parts, end = checkpoints.snapshot(state, 0, "id")
    restorer = checkpoints.CheckpointRestorer(bytes(16), end)
    for part in parts:
        restorer.take(part)
    restored = restorer.finish().member("room", "client").info["n"]
    assert exact_json.dumps(restored, separators=(",", ":")) == EXACT

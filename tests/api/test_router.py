"""Handlers are loaded on first use, and an extension can add one."""

import subprocess
import sys

import pytest

from kbroker.api.handler import ApiHandler, code_only
from kbroker.api.router import ApiRouter
from kbroker.network.replies import CloseConnectionError
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.act_for import ActForResponse

_ASK_FOR_VERSIONS = """
import sys
from kbroker.protocol.messages.api_versions import ApiVersionsRequest
from tests.support.node import RunningNode

def handlers():
    return {name for name in sys.modules if name.startswith("kbroker.api.handlers.")}

with RunningNode(sys.argv[1]) as node:
    before = handlers()
    assert node.connect().call(ApiVersionsRequest(), 0).api_keys
    print(*sorted(each.rpartition(".")[2] for each in before))
    print(*(each.rpartition(".")[2] for each in handlers() - before))
"""


def test_api_versions_imports_no_other_handler(tmp_path):
    command = [sys.executable, "-c", _ASK_FOR_VERSIONS, str(tmp_path)]
    at_start, added = subprocess.check_output(command, text=True).splitlines()
    assert set(at_start.split()) <= {"offset_commit", "produce"}  # For the fast paths.
    assert added == "api_versions"


def test_an_added_api_is_loaded_at_its_first_request():
    router, loads = ApiRouter(), []

    def load():
        loads.append(ApiHandler(print, code_only(ActForResponse), acl=print))
        return loads[-1]

    with pytest.raises(CloseConnectionError, match="not served"):
        router.route_for(Api.ACT_FOR.key, 0)
    router.add(Api.ACT_FOR, load)
    assert (Api.ACT_FOR in router.apis.values(), loads) == (True, [])
    routes = {router.route_for(Api.ACT_FOR.key, 0) for _ in range(2)}
    assert [each.error_response for each in routes] == [each.error_response for each in loads]


def test_an_api_cannot_be_defined_without_an_acl_rule():
    with pytest.raises(TypeError, match="acl"):
        ApiHandler(print, code_only(ActForResponse))

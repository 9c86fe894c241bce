"""The console shows the errors of the client and the views, so they must not speak of the CLI."""

import ast
import re
from pathlib import Path

import kbroker
from tests.support.commands import Commands

_FLAG_OR_COMMAND = re.compile(r"(?<![\w-])--[a-z]|['`]kbroker [a-z]")


def texts_in(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {each.value for each in nodes if isinstance(each, ast.Expr)}
    constants = (n for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
    return [each.value for each in constants if isinstance(each.value, str)]


def test_no_shared_message_names_a_flag_or_a_command():
    package = Path(kbroker.__file__).parent
    paths = [path for part in ("client", "views", "rpc") for path in (package / part).glob("*.py")]
    paths += package.glob("extensions/**/*routes.py")
    texts = [text for path in paths for text in texts_in(path)]
    assert "there is no such topic" in texts
    assert [text for text in texts if _FLAG_OR_COMMAND.search(text)] == []


def test_only_the_command_line_recommends_a_command(node, api):
    assert "kbroker" not in api.error("GET", "/v1/topics/absent")[1]
    assert "see 'kbroker topics list'" in Commands(node.address).error("topics", "describe", "t")


def test_a_groups_misspelt_setting_is_not_reset(node):
    said = Commands(node.address).error("queues", "alter", "g", "--unset", "share.filter.tag")
    assert "is not a group setting (did you mean share.filter.tags?)" in said

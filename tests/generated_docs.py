"""The parts of the docs that come from tables in the code. `make docs` rewrites them."""

import re
from pathlib import Path

import kbroker.extensions.installed  # noqa: F401 (it declares the extensions' settings)
from compat.behaviour.differences import declared
from kbroker.api.table import SERVED
from kbroker.config.broker import BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.config.setting import as_text
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import LONG_MAX

DOCS = Path(__file__).parent.parent / "docs"
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def api_matrix():
    rows = [(api.key, api.title, f"{api.versions[0]} to {api.versions[-1]}") for api in SERVED]
    return _table(["Key", "API", "Versions"], sorted(rows))


def differences():
    return _table(["kbroker", "Why"], [(each.summary, each.reason) for each in declared()])


def broker_settings():
    rows = [_describe(setting) for setting in BrokerConfig.declared.values() if setting.help]
    return _table(["Setting", "Default", "Meaning"], rows) + _without_effect(BrokerConfig)


def topic_settings():
    rows = [
        (*_describe(setting), _code(setting.broker_names))
        for setting in TopicConfig.declared.values()
        if setting.help
    ]
    headings = ["Setting", "Default", "Meaning", "Broker-wide name"]
    return _table(headings, rows) + _without_effect(TopicConfig)


def group_settings():
    return _table(["Setting", "Default", "Meaning"], map(_describe, GroupConfig.declared.values()))


def regenerate(text):
    return _BLOCK.sub(lambda block: block[1] + globals()[block[2]]() + block[3], text)


def _describe(setting):
    default = "unlimited" if setting.default == LONG_MAX else _code([as_text(setting.default)])
    return f"`{setting.name}`", default, setting.help


def _without_effect(settings):
    names = [name for name, setting in settings.declared.items() if not setting.help]
    return f"\nChecked and accepted, but without effect: {_code(names)}.\n" if names else ""


def _code(names):
    return ", ".join(f"`{name}`" for name in names if name)


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(regenerate(page.read_text()))

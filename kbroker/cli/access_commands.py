"""The flags of `kbroker users`, `acls` and `quotas`."""

import argparse
from typing import Any

from kbroker.cli.options import add_command, folder_name, lazy, text, whole_number

_OPERATIONS = (
    *("read", "write", "create", "delete", "alter", "describe", "describe-configs"),
    *("alter-configs", "cluster-action", "idempotent-write", "all"),
)


def declare(commands: Any) -> None:
    for declare_command in _users, _acls, _quotas:
        declare_command(commands)


# fmt: off
def _users(commands: Any) -> None:
    parser = commands.add_parser("users", help="list, set, delete")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    add_command(actions, "list", lazy("users", "list_all"), "list users", "kbroker users list")
    setting = add_command(
        actions, "set", lazy("users", "set_password"),
        "create a user or change its password, which is asked for or read from standard input",
        "kbroker users set ann", "kbroker users set admin --data-dir kbroker-data < password.txt")
    setting.add_argument("--data-dir", metavar="DIR", type=folder_name,
                         help="of a stopped or new broker, in place of --bootstrap")
    delete = add_command(actions, "delete", lazy("users", "delete"), "delete a user",
                         "kbroker users delete ann")
    for each in setting, delete:
        each.add_argument("user", metavar="USER", type=text)


def _acls(commands: Any) -> None:
    parser = commands.add_parser("acls", help="list, add, remove")
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, function: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        lines = (f"kbroker acls {name} {each}" for each in examples)
        each = add_command(actions, name, lazy("acls", function), summary, *lines)
        each.add_argument("--user", type=text, required=name != "list", help="'*' is every user")
        for flag in "--topic", "--group", "--transactional-id", "--channel":
            each.add_argument(flag, metavar="NAME", type=text, action="append", default=[],
                              help="repeatable; '*' is all")
        each.add_argument("--cluster", action="store_true")
        return each

    action("list", "list_all", "list ACLs, or those that cover a resource", "--topic orders")
    adding = action("add", "add", "allow or deny something",
                    "--user ann --consumer --topic orders --group billing",
                    "--user shop --operation all --topic shop. --prefixed")
    removing = action("remove", "remove", "remove the ACLs that the same flags would add",
                      "--user ann --consumer --topic orders", "--user ann --all")
    for add in adding.add_argument, removing.add_argument:
        add("--operation", type=str.lower, choices=_OPERATIONS, action="append", default=[],
            metavar="NAME", help=f"repeatable: {', '.join(_OPERATIONS)}")
        add("--producer", action="store_true", help="write, for topics and transactional ids")
        add("--consumer", action="store_true", help="read, for topics and groups")
        add("--prefixed", action="store_true", help="the names are prefixes")
        add("--deny", action="store_true", help="it beats any ACL that allows")
        add("--host", metavar="ADDRESS", type=text, help="only from this IP address or network")
    removing.add_argument("--all", action="store_true",
                          help="all of the user's, or all for those names")


def _quotas(commands: Any) -> None:
    parser = commands.add_parser("quotas", help="list, set, delete")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    add_command(actions, "list", lazy("quotas", "list_all"), "list quotas", "kbroker quotas list")
    setting = add_command(actions, "set", lazy("quotas", "set_rates"),
                          "limit bytes a second, on each broker",
                          "kbroker quotas set --user ann --produce 1000000")
    delete = add_command(actions, "delete", lazy("quotas", "delete"), "delete quotas",
                         "kbroker quotas delete --user ann")
    for each in setting, delete:
        for flag in "--user", "--client-id":
            each.add_argument(flag, type=text, help="'*' is each that has no quota of its own")
    for flag in "--produce", "--fetch":
        setting.add_argument(flag, metavar="BYTES", type=whole_number)
# fmt: on

"""The flags of `kbroker users`, `acls` and `quotas`."""

from typing import Any

from kbroker.cli.options import add_group, folder_name, text, whole_number

_OPERATIONS = (
    *("read", "write", "create", "delete", "alter", "describe", "describe-configs"),
    *("alter-configs", "cluster-action", "idempotent-write", "all"),
)


def declare(commands: Any) -> None:
    for declare_command in _users, _acls, _quotas:
        declare_command(commands)


# fmt: off
def _users(commands: Any) -> None:
    action = add_group(commands, "users", "list, set, delete")
    action("list", "list users")
    summary = "create a user or change its password, which is asked for or read from standard input"
    setting = action("set", summary, "ann", "admin --data-dir kbroker-data < password.txt",
                     function="set_password")
    setting.add_argument("--data-dir", metavar="DIR", type=folder_name,
                         help="of a stopped or new broker, in place of --bootstrap")
    delete = action("delete", "delete a user", "ann")
    for each in setting, delete:
        each.add_argument("user", metavar="USER", type=text)


def _acls(commands: Any) -> None:
    action = add_group(commands, "acls", "list, add, remove")
    listing = action("list", "list ACLs, or those that cover a resource", "--topic orders")
    adding = action("add", "allow or deny something",
                    "--user ann --consumer --topic orders --group billing",
                    "--user shop --operation all --topic shop. --prefixed")
    removing = action("remove", "remove the ACLs that the same flags would add",
                      "--user ann --consumer --topic orders", "--user ann --all")
    for each in listing, adding, removing:
        each.add_argument("--user", type=text, required=each != listing, help="'*' is every user")
        for flag in "--topic", "--group", "--transactional-id", "--channel", "--subject":
            each.add_argument(flag, metavar="NAME", type=text, action="append", default=[],
                              help="repeatable; '*' is all")
        each.add_argument("--cluster", action="store_true")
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
    action = add_group(commands, "quotas", "list, set, delete")
    action("list", "list quotas")
    setting = action("set", "limit bytes a second, on each broker", "--user ann --produce 1000000",
                     function="set_rates")
    delete = action("delete", "delete quotas", "--user ann")
    for each in setting, delete:
        for flag in "--user", "--client-id":
            each.add_argument(flag, type=text, help="'*' is each that has no quota of its own")
    for flag in "--produce", "--fetch":
        setting.add_argument(flag, metavar="BYTES", type=whole_number)
# fmt: on

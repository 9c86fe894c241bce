"""The flags of `kbroker schemas`."""

import os
from typing import Any

from kbroker.cli.options import add_group, assignment, small_number, text
from kbroker.cli.schema_options import VARIABLE

_LEVELS = "BACKWARD", "FORWARD", "FULL"


# fmt: off
def declare(commands: Any) -> None:
    action = add_group(commands, "schemas", "list, show, register, check, delete", offline=True)
    listing = action("list", "list subjects with their latest versions")
    show = action("show", "print a schema", "orders-value --version 2", "--id 7")
    register = action("register", "add a file to a subject as its next version",
                      "order.avsc --subject orders-value",
                      "order.proto --subject orders-value --reference money.proto=money@1")
    check = action("check", "exit 1 unless a file is valid and compatible", "order.avsc",
                   "order.avsc --subject orders-value",
                   "order.avsc --against v1.avsc --against v2.avsc --level FULL_TRANSITIVE")
    delete = action("delete", "delete a subject, or one version", "orders-value --version 2")
    listing.add_argument("--prefix", type=text, help="of their names; ':*:' is every context")
    for each in listing, show:
        each.add_argument("--deleted", action="store_true", help="soft-deleted ones too")
    which = show.add_mutually_exclusive_group(required=True).add_argument
    which("subject", metavar="SUBJECT", type=text, nargs="?")
    which("--id", metavar="ID", help="a schema's id or GUID")
    show.add_argument("--version", metavar="N", type=small_number, help="default: the latest")
    for each in register, check:
        add = each.add_argument
        add("file", metavar="FILE")
        add("--subject", metavar="NAME", type=text, required=each is register,
            help=None if each is register else "check against this subject, at its own level")
        add("--type", type=str.upper, choices=["AVRO", "JSON", "PROTOBUF"],
            help="default: by the ending .avsc, .json or .proto")
        add("--reference", metavar="NAME=SUBJECT[@VERSION]", type=assignment, action="append",
            default=[], help="where the registry has a type, $ref or import; repeatable")
    register.add_argument("--normalize", action="store_true", help="store its normal form")
    add = check.add_argument
    add("--reference-file", metavar="NAME=FILE", type=assignment, action="append", default=[],
        help="the same from a file; repeatable, each after those that it needs")
    add("--against", metavar="FILE", action="append", default=[],
        help="an earlier version, which needs no registry; repeatable, oldest first")
    add("--level", type=str.upper, metavar="LEVEL",
        choices=["NONE", *(name + end for name in _LEVELS for end in ("", "_TRANSITIVE"))],
        help="for --against: NONE, BACKWARD, FORWARD, FULL, or one of those with _TRANSITIVE "
             "(default: BACKWARD_TRANSITIVE)")
    delete.add_argument("subject", metavar="SUBJECT", type=text)
    delete.add_argument("--version", metavar="N", type=small_number, help="default: all")
    delete.add_argument("--permanent", action="store_true",
                        help="forget the schemas too, so that their records no longer decode")
    for each in listing, show, register, check, delete:
        add = each.add_argument
        add("--schema-registry", metavar="URL",
            help=f"default: ${VARIABLE}, then --command-config's schema.registry.url")
        add("--command-config", metavar="FILE", default=os.environ.get("KBROKER_COMMAND_CONFIG"),
            help="client properties, for TLS and the login; default: $KBROKER_COMMAND_CONFIG")
# fmt: on

"""Flags that commands share, and the forms of their values."""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, TypeVar

from kbroker.config import times
from kbroker.system.printable import printable

DEFAULT_BOOTSTRAP = "localhost:9092"

_MAX_SMALL, _MAX_TEXT_BYTES = 2**31 - 1, 2**15 - 1

T = TypeVar("T")


def add_command(
    commands: Any,
    name: str,
    run: Callable[[argparse.Namespace], int | None],
    summary: str,
    *examples: str,
    connects: bool = True,
    inherits: bool = False,
) -> argparse.ArgumentParser:
    """With `inherits`, a flag given before the subcommand is not reset to its default."""

    def default(value: object) -> object:
        return argparse.SUPPRESS if inherits else value

    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="examples:\n" + "\n".join(f"  {example}" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument_group("connection and output").add_argument
    if connects:
        add(
            "--bootstrap",
            "--bootstrap-server",
            "-b",
            metavar="HOST:PORT",
            default=default(None),
            help="default: $KBROKER_BOOTSTRAP, then --command-config's bootstrap.servers, "
            f"then {DEFAULT_BOOTSTRAP}",
        )
        add(
            "--command-config",
            metavar="FILE",
            default=default(os.environ.get("KBROKER_COMMAND_CONFIG")),
            help="Kafka client properties, for TLS and SASL; default: $KBROKER_COMMAND_CONFIG",
        )
    add("--json", action="store_true", default=default(False), help="print JSON, for scripts")
    parser.set_defaults(run=run)
    return parser


def add_group(
    commands: Any, group: str, summary: str, *, offline: bool = False
) -> Callable[..., argparse.ArgumentParser]:
    """Returns a function that adds an action, given each example's arguments. The action runs the
    function of its own name in the group's module, or `list_all` for `list`."""
    parser = commands.add_parser(group, help=summary)
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def add_action(
        name: str, summary: str, *examples: str, function: str = ""
    ) -> argparse.ArgumentParser:
        run = lazy(group, function or ("list_all" if name == "list" else name))
        lines = (f"kbroker {group} {name} {each}".rstrip() for each in examples or [""])
        return add_command(actions, name, run, summary, *lines, connects=not offline)

    return add_action


def lazy(module: str, function: str) -> Callable[[argparse.Namespace], int | None]:
    """Returns a function that imports the command's module only when the command runs."""
    return lambda options: getattr(import_module(f"kbroker.cli.{module}"), function)(options)


def client_settings(options: argparse.Namespace) -> dict[str, str]:
    from kbroker.config.properties import read_properties

    return read_properties(options.command_config) if options.command_config else {}


def resolve_bootstrap(options: argparse.Namespace, settings: Mapping[str, str]) -> None:
    """Fills in `options.bootstrap`. Release 0.1.0 ignored the file's address, so a command says
    when that address changes its target, and when the environment overrides it."""
    if options.bootstrap is not None:
        return
    in_file = settings.get("bootstrap.servers", "").strip()
    in_environment = os.environ.get("KBROKER_BOOTSTRAP")
    options.bootstrap = in_environment or in_file or DEFAULT_BOOTSTRAP
    if in_file and in_file != (in_environment or DEFAULT_BOOTSTRAP):
        source = "$KBROKER_BOOTSTRAP, not from" if in_environment else "bootstrap.servers in"
        note = f"using {options.bootstrap} from {source} {options.command_config}"
        print(f"kbroker: {printable(note)}", file=sys.stderr)


def _explained(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Converts a parser's errors, since argparse shows the text of only its own error type."""

    def parse_flag(given: str) -> T:
        try:
            return parse(given)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_flag


duration, moment = _explained(times.duration), _explained(times.moment)


def moment_text(given: str) -> str:
    """A valid moment, for a command that works it out later."""
    moment(given)
    return given


def whole_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < len(str(2**63))):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def signed_number(given: str) -> int:
    digits = given[1:] if given.startswith(("-", "+")) else given
    try:
        return whole_number(digits) * (-1 if given.startswith("-") else 1)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{given!r} is not a whole number") from None


def small_number(given: str) -> int:
    """A whole number that fits in 32 bits."""
    if whole_number(given) > _MAX_SMALL:
        raise argparse.ArgumentTypeError(f"{given} is above {_MAX_SMALL}")
    return int(given)


def text(given: str) -> str:
    """Text that fits in a string of the Kafka protocol."""
    try:
        if len(given.encode()) <= _MAX_TEXT_BYTES:
            return given
    except UnicodeError:
        pass
    raise argparse.ArgumentTypeError(f"{given[:40]!r} is too long, or not UTF-8")


def folder_name(given: str) -> str:
    """An unset shell variable must not stand for the current folder."""
    if not given:
        raise argparse.ArgumentTypeError("the folder's name is empty")
    return given


def name_list(given: str) -> list[str]:
    return [text(name.strip()) for name in given.split(",")]


def assignment(given: str) -> tuple[str, str]:
    name, equals, value = given.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{given!r} is not KEY=VALUE")
    return text(name.strip()), text(value)

"""Parses the command line, and turns errors into one line and an exit code."""

import argparse
import errno
import sys
from collections.abc import Sequence
from typing import NoReturn

from kbroker import compiled
from kbroker.cli import access_commands, pipeline, schema_commands, serve
from kbroker.cli import commands as client_commands
from kbroker.cli.output import silence
from kbroker.errors import ConfigError, KbrokerError
from kbroker.protocol.errors import Error
from kbroker.rpc.errors import BrokerError
from kbroker.system.printable import printable

_FAILURE, _WRONG_USE, _INTERRUPTED = 1, 2, 130
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
# The console shows the same errors, so they name no commands themselves.
_HINTS: dict[int, str] = {
    Error.GROUP_ID_NOT_FOUND: "; see 'kbroker groups list'",
    Error.UNKNOWN_TOPIC_OR_PARTITION: "; see 'kbroker topics list'",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_WRONG_USE, f"{self.prog}: {printable(message)}; see '{self.prog} --help'\n")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"kbroker {version('kbroker')} ({compiled.form()})")
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="kbroker", description="A Kafka-compatible broker.")
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    serve.declare(commands.add_parser("serve", help="run a broker", allow_abbrev=False))
    arguments = sys.argv[1:] if arguments is None else arguments
    if list(arguments[:1]) != ["serve"]:  # Declaring other commands would slow a broker's start.
        client_commands.declare(commands)
        access_commands.declare(commands)
        schema_commands.declare(commands)
        pipeline.declare(commands)
    options = parser.parse_args(arguments)
    try:
        code: int | None = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`.
        silence(sys.stdout)
        return 0
    except OSError as error:
        if error.errno not in _NO_ROOM or error.filename:
            raise
        silence(sys.stdout)
        print(f"kbroker: cannot write the output: {error.strerror}", file=sys.stderr)
        return _FAILURE
    except KbrokerError as error:
        hint = _HINTS.get(error.code, "") if isinstance(error, BrokerError) else ""
        print(f"kbroker: {printable(str(error))}{hint}", file=sys.stderr)
        return _WRONG_USE if isinstance(error, ConfigError) else _FAILURE
    except KeyboardInterrupt:
        return _INTERRUPTED
    return code or 0

"""The process's variables, and the files that they name."""

import os
import re
from collections.abc import Mapping

from kbroker.config.properties import MAX_FILE_BYTES
from kbroker.config.value_types import split_list
from kbroker.errors import ConfigError

# kbroker's image sets it to "/". The images' fixed paths are looked for under it.
ROOT_VARIABLE = "KBROKER_CONTAINER_ROOT"

_ENTRY = re.compile(r"(?P<name>.*://)?(?P<host>.*):(?P<port>[0-9]+)")
LOOPBACK = re.compile(r"localhost|127(\.[0-9]+){3}|\[?::1\]?")


class Environment:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = dict(variables)
        self.root = variables.get(ROOT_VARIABLE, "")

    @property
    def is_container(self) -> bool:
        """Elsewhere, the variables and the network are shared with other programs."""
        return bool(self.root)

    def get(self, variable: str) -> str:
        """As in the images' scripts, an empty variable counts as unset."""
        return self.variables.get(variable, "")

    def path(self, fixed_path: str) -> str:
        return os.path.join(self.root or "/", fixed_path.lstrip("/"))

    def matching(self, pattern: re.Pattern[str]) -> list[str]:
        return sorted(
            name for name, value in self.variables.items() if value and pattern.fullmatch(name)
        )


def read_text(path: str, named_by: str) -> str:
    """Drops the final line breaks, as a shell does when it reads a file into a variable."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over {MAX_FILE_BYTES} bytes; check {named_by}")
        return data.decode().rstrip("\r\n")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; check {named_by}") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text; check {named_by}") from None


def bound_to(listeners: str, host: str) -> str:
    """The same listeners and ports on another host. `localhost` leaves other loopback addresses."""

    def moved(entry: str) -> str:
        match = _ENTRY.fullmatch(entry)
        if not match or (host == "localhost" and LOOPBACK.fullmatch(match["host"])):
            return entry
        return f"{match['name'] or ''}{host}:{match['port']}"

    return ",".join(map(moved, split_list(listeners)))

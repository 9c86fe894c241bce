"""JAAS text: the entry in a `sasl.jaas.config`, and a file of such entries."""

import re
from collections.abc import Mapping

from kbroker.errors import ConfigError

_MODULE = re.compile(r"\s*[\w.$]+\s+(?i:required|requisite|sufficient|optional)\b")
_OPTION = re.compile(r"""\s*([^\s=;]+)\s*=\s*(?:(["'])((?:\\.|(?!\2)[^\\])*)\2|([^\s;"']+))""")
_QUOTED = r""" "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' """
_COMMENT = re.compile(rf"({_QUOTED}) | //[^\n]* | /\*.*?\*/", re.VERBOSE | re.DOTALL)
_SECTION_START = re.compile(r"""\s*"?([\w.$-]+)"?\s*\{""")
_SECTION_END = re.compile(r"\s*\}\s*;?")
_ENTRY = re.compile(rf"""\s*+((?:{_QUOTED} | [^;{{}}"'])++;)""", re.VERBOSE)


def jaas_options(text: str) -> dict[str, str]:
    options: dict[str, str] = {}
    if not text.strip():
        return options
    position = module.end() if (module := _MODULE.match(text)) else 0
    while module and (option := _OPTION.match(text, position)):
        options[option[1]] = option[4] or re.sub(r"\\(.)", r"\1", option[3])
        position = option.end()
    if not module or text[position:].strip() not in ("", ";"):
        # The text is not repeated, as it holds passwords.
        raise ConfigError('sasl.jaas.config needs the form MODULE required name="value" ...;')
    return options


def jaas_entry(module: str, options: Mapping[str, str]) -> str:
    escaped = {name: re.sub(r'["\\]', r"\\\g<0>", value) for name, value in options.items()}
    return " ".join([module, "required", *(f'{n}="{v}"' for n, v in escaped.items())]) + ";"


def jaas_sections(text: str) -> dict[str, list[str]]:
    """Each section of a file, with its entries. Raises ValueError."""
    text = _COMMENT.sub(lambda found: found[1] or " ", text)
    sections: dict[str, list[str]] = {}
    position = 0
    while start := _SECTION_START.match(text, position):
        entries, position = sections.setdefault(start[1], []), start.end()
        while entry := _ENTRY.match(text, position):
            entries.append(entry[1])
            position = entry.end()
        if not (end := _SECTION_END.match(text, position)):
            raise ValueError
        position = end.end()
    if text[position:].strip():
        raise ValueError
    return sections

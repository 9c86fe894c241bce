"""The options of a `sasl.jaas.config`."""

import re

from kbroker.errors import ConfigError

_MODULE = re.compile(r"\s*[\w.$]+\s+(?i:required|requisite|sufficient|optional)\b")
_OPTION = re.compile(r"""\s*([^\s=;]+)\s*=\s*(?:(["'])((?:\\.|(?!\2)[^\\])*)\2|([^\s;"']+))""")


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

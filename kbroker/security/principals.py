"""Maps a certificate's subject to a user by `ssl.principal.mapping.rules` (KIP-371)."""

import re
from collections.abc import Sequence

from kbroker.errors import ConfigError

Subject = Sequence[Sequence[tuple[str, str]]]  # As the `ssl` module gives it.

_SHORT_NAMES = {
    "commonName": "CN",
    "countryName": "C",
    "domainComponent": "DC",
    "localityName": "L",
    "organizationName": "O",
    "organizationalUnitName": "OU",
    "stateOrProvinceName": "ST",
    "streetAddress": "STREET",
    "userId": "UID",
}
_RULE = re.compile(r"\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)")
_SPECIAL = re.compile(r"""[,=+<>#;"\\]|^ | $""")


def distinguished_name(subject: Subject) -> str:
    """The subject in the form of RFC 2253."""
    return ",".join("+".join(_attribute(*each) for each in part) for part in reversed(subject))


def _attribute(kind: str, value: str) -> str:
    if kind == "emailAddress":  # Java has no short name for it, and gives its encoding.
        return f"1.2.840.113549.1.9.1=#16{len(value):02x}{value.encode().hex()}"
    escaped = _SPECIAL.sub(lambda match: "\\" + match[0], value)
    return f"{_SHORT_NAMES.get(kind, kind)}={escaped}"


class PrincipalRules:
    def __init__(self, text: str) -> None:
        self._rules: list[tuple[re.Pattern[str] | None, str, str]] = []
        position, text = 0, text.strip() or "DEFAULT"
        try:
            while position < len(text):
                if not (rule := _RULE.match(text, position)):
                    raise re.error("it needs DEFAULT or RULE:pattern/replacement/")
                pattern = None if rule[1] is None else re.compile(rule[1])
                if any(
                    int(n) > pattern.groups for n in re.findall(r"\$(\d)", rule[2] or "") if pattern
                ):
                    raise re.error("a replacement names a group that its pattern lacks")
                self._rules.append((pattern, rule[2], rule[3]))
                position = rule.end()
        except re.error as error:
            raise ConfigError(f"ssl.principal.mapping.rules is not valid: {error}") from None

    def user_of(self, name: str) -> str | None:
        """Returns None if no rule applies."""
        for pattern, replacement, case in self._rules:
            if pattern is None:
                return name
            if match := pattern.fullmatch(name):
                user = _expanded(replacement, match)
                return user.lower() if case == "L" else user.upper() if case == "U" else user
        return None


def _expanded(replacement: str, match: re.Match[str]) -> str:
    return re.sub(r"\\(.)|\$(\d)", lambda part: part[1] or match[int(part[2])] or "", replacement)

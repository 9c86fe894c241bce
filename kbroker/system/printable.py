"""Escapes untrusted text, so that it is safe in one line of a log or a terminal."""


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)

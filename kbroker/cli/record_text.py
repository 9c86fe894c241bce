"""Records as lines for people and for scripts."""

import json
from datetime import datetime
from typing import TYPE_CHECKING

from kbroker.client.consumer import Message
from kbroker.system.printable import printable
from kbroker.views.record_json import as_json

if TYPE_CHECKING:
    from kbroker.views.record_decoder import Decoded, DecodedMessage


def shown(data: bytes | None, decoded: "Decoded | None" = None) -> str:
    if decoded and (text := decoded.text) is not None:
        if text.isprintable():
            return text
        return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)
    return "null" if data is None else printable(data.decode(errors="backslashreplace"))


def value_line(message: Message, decoded: "DecodedMessage | None" = None) -> str:
    return shown(message.value, decoded.value if decoded else None)


def long_line(message: Message, decoded: "DecodedMessage | None" = None) -> str:
    try:
        moment = datetime.fromtimestamp(message.timestamp_ms / 1000).astimezone()
        time = moment.isoformat(timespec="milliseconds")
    except (ValueError, OverflowError, OSError):
        time = str(message.timestamp_ms)
    headers = ",".join(f"{printable(name)}={shown(data)}" for name, data in message.headers)
    place = f"{message.partition}:{message.offset}"
    key = shown(message.key, decoded.key if decoded else None)
    return "\t".join([time, place, key, value_line(message, decoded), headers]).rstrip("\t")


def to_json(message: Message, decoded: "DecodedMessage | None" = None) -> str:
    return decoded.to_json(as_json(message)) if decoded else json.dumps(as_json(message))

"""Records as lines for people and for scripts."""

import json
from datetime import datetime

from kbroker.cli.output import printable
from kbroker.client.consumer import Message
from kbroker.views.record_json import as_json


def shown(data: bytes | None) -> str:
    return "null" if data is None else printable(data.decode(errors="backslashreplace"))


def long_line(message: Message) -> str:
    try:
        moment = datetime.fromtimestamp(message.timestamp_ms / 1000).astimezone()
        time = moment.isoformat(timespec="milliseconds")
    except (ValueError, OverflowError, OSError):
        time = str(message.timestamp_ms)
    headers = ",".join(f"{printable(name)}={shown(data)}" for name, data in message.headers)
    place = f"{message.partition}:{message.offset}"
    return "\t".join([time, place, shown(message.key), shown(message.value), headers]).rstrip("\t")


def to_json(message: Message) -> str:
    return json.dumps(as_json(message))

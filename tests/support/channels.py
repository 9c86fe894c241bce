"""Publishing to channels, and subscribing in both ways."""

import json
from urllib.parse import quote, urlencode

from websockets.sync.client import connect

from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.protocol.records import build_batch
from tests.support import requests
from tests.support.http import Http
from tests.support.waiting import TIMEOUT_S


def path_of(channel, rest=""):
    return f"/v1/channels/{quote(channel, safe='')}{rest}"


class Channels(Http):
    def publish(self, channel, data, **fields):
        return self("POST", path_of(channel), {"data": data, **fields})

    def publish_all(self, channel, values):
        return [self.publish(channel, each) for each in values][-1]

    def history(self, channel, **query):
        return self.get(path_of(channel, "/history"), **query)

    def data(self, channel, **query):
        return [each["data"] for each in self.history(channel, **query)["publications"]]

    def clients(self, channel):
        return [each["client"] for each in self.get(path_of(channel, "/presence"))["members"]]

    def stream(self, channel, headers=None, **query):
        return Stream(self.open("GET", path_of(channel, "/events"), headers=headers, **query))

    def socket(self, origin=None, **query):
        address = f"{self.url.replace('http', 'ws', 1)}/v1/ws?{urlencode(query)}"
        options = {"additional_headers": self._headers, "ssl": self._tls, "proxy": None}
        return Socket(connect(address, origin=origin, close_timeout=1, **options))


class Listener:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def until(self, kind):
        """All events up to the next of this kind."""
        events = [self.next()]
        while events[-1]["event"] != kind:
            events.append(self.next())
        return events

    def data(self, count):
        return [self.until("publication")[-1]["data"] for _ in range(count)]


class Stream(Listener):
    def __init__(self, reply):
        assert reply.status == 200, reply.read()
        self.reply, self.close, self.last_id = reply, reply.close, None

    def next(self):
        fields = {}
        while (line := self.reply.readline()) != b"\n" or "data" not in fields:
            if not line.endswith(b"\n"):
                raise EOFError
            name, _, value = line.decode().rstrip("\n").partition(": ")
            fields[name] = value
        self.last_id, event = fields.get("id", self.last_id), json.loads(fields["data"])
        assert event["event"] == fields["event"]
        return event


class Socket(Listener):
    def __init__(self, connection):
        self.connection = connection.__enter__()
        self.close = self.connection.close

    def send(self, op, channel, **fields):
        self.connection.send(json.dumps({"op": op, "channel": channel, **fields}))

    def next(self):
        return json.loads(self.connection.recv(TIMEOUT_S))

    def ask(self, op, channel, **fields):
        self.send(op, channel, **fields)
        return self.next()


def produce(wire, *records):
    """As any producer would."""
    assert not requests.produce(wire, CHANNELS_TOPIC, build_batch(records)).error_code

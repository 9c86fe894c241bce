"""A connection whose replies are recorded. It can stand in for a `Wire` in `tests.support`."""

from collections import deque
from contextlib import suppress

from kbroker.protocol.apis import Api
from kbroker.protocol.codec import decode_response, encode, encode_request
from tests.support.wire import Wire

CLOSED = "the connection was closed"


class Connection:
    """After the broker closes it, the next request opens it again."""

    def __init__(self, client, client_id, source=None):
        self._source = source
        self._client = client
        self._client_id = client_id
        self._wire = None
        self._sent = 0
        self._expected = deque()

    def call(self, request, version=None, *, view=None):
        """Returns the response, or `CLOSED`. The version is the newest unless one is given.

        `view` turns the response into what is recorded. It is for leaving out what other
        scenarios put in the cluster, as in a list of all topics.
        """
        self.send(request, version)
        return self.receive(view=view)

    def send(self, request, version=None, *, replied=True):
        api = Api.of(request)
        version = api.versions[-1] if version is None else version
        self.send_bytes(self.frame(request, version), (api, version) if replied else None)

    def frame(self, request, version):
        """The bytes of the next request, for a scenario to change and pass to `send_bytes`."""
        return encode_request(request, version, self._sent + 1, self._client_id)

    def send_bytes(self, data, reply=None):
        """`reply` is the API and version in which to read the answer, if one is due."""
        self._wire = self._wire or Wire(
            self._client.address, timeout_s=self._client.timeout_s, source=self._source
        )
        self._sent += 1
        if reply:
            self._expected.append((*reply, self._sent))
        with suppress(ConnectionError):  # `receive` reports it.
            self._wire.socket.sendall(data)

    def receive(self, *, view=None):
        api, version, sent_id = self._expected.popleft()
        label = f"{api.title} v{version}"
        payload = self._next_frame()
        if payload is None:
            self._client.note(label, CLOSED)
            return CLOSED
        correlation_id, response = decode_response(api, version, payload)
        assert correlation_id == sent_id, f"reply {correlation_id} came in place of {sent_id}"
        self._client.note(label, view(response) if view else response)
        body = encode(response, version, flexible=api.is_flexible(version))
        if surplus := len(payload) - len(body) - 4 - api.has_response_header_tags(version):
            self._client.note(f"{label} surplus bytes", surplus)
        return response

    def close(self):
        if self._wire:
            self._wire.close()
        self._wire = None

    def _next_frame(self):
        try:
            return self._wire and self._wire.receive_frame()
        except ConnectionError:
            self.close()
            return None

"""A registry's port, by plain HTTP. Each error is held to Confluent's shape."""

import json
from urllib.parse import parse_qsl

from tests.support.http import Http

V1_JSON = "application/vnd.schemaregistry.v1+json"
STRING = {"schema": '"string"'}


class RegistryPort:
    def __init__(self, url, user=None, password=None, tls=None, prefix=""):
        self._http, self._prefix = Http(url, user, password, tls), prefix

    def open(self, method, path, body=None, headers=None):
        path, _, query = path.partition("?")
        return self._http.open(method, self._prefix + path, body, headers, **dict(parse_qsl(query)))

    def __call__(self, *request):
        with self.open(*request) as reply:
            content = reply.read()
        assert reply.status == 200, content
        return json.loads(content)

    def error(self, *request):
        """The status, the error code and the message."""
        with self.open(*request) as reply:
            content = json.load(reply)
        assert (reply.headers["Content-Type"], *content) == (V1_JSON, "error_code", "message")
        return reply.status, content["error_code"], content["message"]

"""A broker's HTTP side. Each JSON reply is held to the OpenAPI description."""

import base64
import http.client
import json
import re
from urllib.parse import urlencode, urlsplit

import jsonschema
from prometheus_client.parser import text_string_to_metric_families

from kbroker.extensions.channels.http.openapi import CHANNEL_PATHS
from kbroker.extensions.http import access_openapi, broker_routes, transaction_routes
from kbroker.extensions.http.openapi import PATHS, describe
from kbroker.extensions.search import http_routes

DESCRIPTION = describe(
    PATHS,
    http_routes.PATHS,
    CHANNEL_PATHS,
    access_openapi.PATHS,
    broker_routes.PATHS,
    transaction_routes.PATHS,
)
WITH_HTTP = {"http.listener": "127.0.0.1:0"}


class Http:
    def __init__(self, url, user=None, password=None, tls=None):
        self.url, self._tls, self._headers = url, tls, {}
        if user:
            secret = f"{user}:{password or f'{user}-secret'}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(secret).decode()}"

    def open(self, method, path, body=None, headers=None, **query):
        address = urlsplit(self.url).netloc
        if self._tls:
            connection = http.client.HTTPSConnection(address, timeout=60, context=self._tls)
        else:
            connection = http.client.HTTPConnection(address, timeout=60)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        target = f"{path}?{urlencode({k.rstrip('_'): v for k, v in query.items()}, True)}"
        connection.request(
            method, target, data, self._headers | {"Connection": "close"} | (headers or {})
        )
        return connection.getresponse()

    def __call__(self, method, path, body=None, **query):
        """The content of a reply that is a success."""
        with self.open(method, path, body, **query) as reply:
            content = reply.read()
        assert reply.status < 300, content
        (route,) = (
            p for p in DESCRIPTION["paths"] if re.fullmatch(re.sub("{.*?}", "[^/]+", p), path)
        )
        operation = DESCRIPTION["paths"][route][method.lower()]
        if body is not None:
            jsonschema.validate(
                body, operation["requestBody"]["content"]["application/json"]["schema"]
            )
        if described := operation["responses"][str(reply.status)]["content"].get(
            "application/json"
        ):
            jsonschema.validate(content := json.loads(content), described["schema"])
        return content

    def get(self, path, **query):
        return self("GET", path, **query)

    def error(self, method, path, body=None, **options):
        with self.open(method, path, body, **options) as reply:
            return reply.status, json.load(reply)["error"]

    def produce(self, topic, *records):
        return self("POST", f"/v1/topics/{topic}/records", {"records": list(records)})["records"]

    def values(self, topic, **query):
        return [
            each["value"] for each in self.get(f"/v1/topics/{topic}/records", **query)["records"]
        ]

    def metrics(self):
        """By name and label values."""
        families = text_string_to_metric_families(self.get("/metrics").decode())
        return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}

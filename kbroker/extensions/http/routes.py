"""Each route's handler. `openapi` describes them."""

from collections.abc import Awaitable, Callable

from kbroker.api.call import Services
from kbroker.extensions.http import admin_routes as admin
from kbroker.extensions.http import metrics, node_routes, record_routes
from kbroker.extensions.http.openapi import DESCRIPTION
from kbroker.extensions.http.request_context import RequestContext


async def _description(_: RequestContext) -> object:
    return DESCRIPTION


# These need no login, and tell nothing.
PROBES: dict[str, Callable[[Services], object]] = {
    "/healthz": node_routes.alive,
    "/readyz": node_routes.ready,
}
ROUTES: dict[tuple[str, str], Callable[[RequestContext], Awaitable[object]]] = {
    ("GET", "/"): node_routes.console,
    ("GET", "/console/{file}"): node_routes.console,
    ("GET", "/openapi.json"): _description,
    ("GET", "/metrics"): metrics.metrics,
    ("GET", "/v1/events"): node_routes.events,
    ("GET", "/v1/cluster"): admin.cluster,
    ("GET", "/v1/topics"): admin.list_topics,
    ("POST", "/v1/topics"): admin.create_topic,
    ("GET", "/v1/topics/{topic}"): admin.describe_topic,
    ("PATCH", "/v1/topics/{topic}"): admin.alter_topic,
    ("DELETE", "/v1/topics/{topic}"): admin.delete_topic,
    ("GET", "/v1/topics/{topic}/records"): record_routes.read,
    ("POST", "/v1/topics/{topic}/records"): record_routes.produce,
    ("GET", "/v1/groups"): admin.list_groups,
    ("GET", "/v1/groups/{group}"): admin.describe_group,
    ("DELETE", "/v1/groups/{group}"): admin.delete_group,
    ("GET", "/v1/groups/{group}/why"): admin.explain_group,
    ("POST", "/v1/groups/{group}/reset"): admin.reset_group,
    ("GET", "/v1/queues"): admin.list_queues,
    ("POST", "/v1/queues/{group}/redrive"): admin.redrive,
}

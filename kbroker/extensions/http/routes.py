"""The handlers that need only their request, by method and path. `openapi` describes them."""

from kbroker.extensions.http import admin_routes as admin
from kbroker.extensions.http import node_routes, record_routes
from kbroker.extensions.http.router import RouteHandler

ROUTES: dict[tuple[str, str], RouteHandler] = {
    ("GET", "/"): node_routes.console,
    ("GET", "/console/{file}"): node_routes.console,
    ("GET", "/v1/cluster"): admin.cluster,
    ("GET", "/v1/topics"): admin.list_topics,
    ("POST", "/v1/topics"): admin.create_topic,
    ("GET", "/v1/topics/{topic}"): admin.describe_topic,
    ("PATCH", "/v1/topics/{topic}"): admin.alter_topic,
    ("DELETE", "/v1/topics/{topic}"): admin.delete_topic,
    ("POST", "/v1/topics/{topic}/records"): record_routes.produce,
    ("GET", "/v1/groups"): admin.list_groups,
    ("GET", "/v1/groups/{group}"): admin.describe_group,
    ("DELETE", "/v1/groups/{group}"): admin.delete_group,
    ("GET", "/v1/groups/{group}/why"): admin.explain_group,
    ("POST", "/v1/groups/{group}/reset"): admin.reset_group,
    ("GET", "/v1/queues"): admin.list_queues,
    ("POST", "/v1/queues/{group}/redrive"): admin.redrive,
}

"""The OpenAPI description of the routes for users, ACLs and quotas."""

from kbroker.extensions.http.schemas import (
    FLAG,
    NUMBER,
    TEXT,
    Json,
    list_of,
    object_of,
    operation,
    or_null,
)
from kbroker.security.acls import Operation, PatternType, Permission, Resource
from kbroker.views.access import TOPIC_PREFIXES, word

ACL_CHOICES = {
    "permission": list(map(word, Permission)),
    "operation": list(map(word, Operation)),
    "resource": [*map(word, Resource), *TOPIC_PREFIXES],
    "pattern": list(map(word, PatternType)),
}
_ACL: dict[str, Json] = {
    "principal": TEXT | {"description": "Such as `User:ann`, or `User:*` for every user."},
    "name": TEXT,
    "host": TEXT,
    **{name: {"enum": choices} for name, choices in ACL_CHOICES.items()},
}
_DRY_RUN = FLAG | {"description": "Changes nothing, and returns the `warnings`."}
_ACL_CHANGE = object_of("name host pattern permission dry_run", **_ACL, dry_run=_DRY_RUN)
_OUTCOME = object_of("warnings", executed=FLAG, warnings=list_of(TEXT))
_ENTITY = or_null(TEXT) | {"description": "Null is each one that has no quota of its own."}
_RATE = or_null(NUMBER) | {"description": "Bytes a second, on each broker."}
_QUOTA = object_of("*", user=_ENTITY, client_id=_ENTITY, produce=_RATE, fetch=_RATE)
_ACCESS = object_of(
    user=TEXT,
    is_super_user=FLAG,
    cluster_rights=list_of(TEXT),
    has_logins=FLAG,
    takes_passwords=FLAG,
    open_listeners=or_null(list_of(TEXT)) | {"description": "Those that need no login."},
    has_acls=FLAG,
    allows_unlisted=FLAG,
)

PATHS: dict[str, Json] = {
    "/v1/access": {"get": operation("How this node is protected, and the user's rights.", _ACCESS)},
    "/v1/users": {
        "get": operation(
            "The users that have a stored password.",
            object_of(users=list_of(object_of(user=TEXT, mechanisms=list_of(TEXT)))),
        ),
        "post": operation(
            "Add a user, or change its password.",
            _OUTCOME,
            object_of("password dry_run", user=TEXT, password=TEXT, dry_run=_DRY_RUN),
        ),
    },
    "/v1/users/delete": {
        "post": operation(
            "Delete a user. Its ACLs stay.",
            _OUTCOME,
            object_of("dry_run", user=TEXT, dry_run=_DRY_RUN),
        )
    },
    "/v1/acls": {
        "get": operation("List ACLs.", object_of(acls=list_of(object_of("", **_ACL)))),
        "post": operation(
            "Add an ACL. By default it allows, is literal, and is for every host.",
            _OUTCOME,
            _ACL_CHANGE,
        ),
    },
    "/v1/acls/delete": {
        "post": operation("Delete exactly this ACL. No field is a filter.", _OUTCOME, _ACL_CHANGE)
    },
    "/v1/quotas": {
        "get": operation("List quotas.", object_of(quotas=list_of(_QUOTA))),
        "post": operation(
            "Set rates. Null removes one, and an absent one stays.", _OUTCOME, _QUOTA
        ),
    },
}

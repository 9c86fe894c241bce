"""ApiVersions lists the APIs, versions and features that this broker serves (KIP-35)."""

import re

from kbroker.api.acl_rules import open_to_all
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.api.table import FEATURES, FEATURES_EPOCH
from kbroker.controller.records import NO_NODE
from kbroker.protocol.apis import OWN_CLIENT, Api
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.api_versions import (
    ApiRange,
    ApiVersionsRequest,
    ApiVersionsResponse,
    FinalizedFeature,
    SupportedFeature,
)

_SOFTWARE_LABEL = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?")


def handle(request: ApiVersionsRequest, call: Call) -> ApiVersionsResponse:
    labels = request.client_software_name, request.client_software_version
    if call.version >= 3 and not all(map(_SOFTWARE_LABEL.fullmatch, labels)):
        raise ApiError(Error.INVALID_REQUEST)
    if (request.cluster_id is None) != (request.node_id == NO_NODE):
        raise ApiError(Error.INVALID_REQUEST)
    ours = call.image.cluster_id, call.config.node_id
    if request.cluster_id is not None and (request.cluster_id, request.node_id) != ours:
        raise ApiError(Error.REBOOTSTRAP_REQUIRED)
    lists_own = request.client_software_name == OWN_CLIENT
    served = (api for api in call.served_apis.values() if lists_own or not api.is_own)
    return ApiVersionsResponse(
        api_keys=[_range_of(api) for api in sorted(served, key=lambda api: api.key)],
        # Before v4, clients cannot read a feature whose lowest level is 0.
        supported_features=[
            SupportedFeature(name, lowest, level)
            for name, (lowest, level) in FEATURES.items()
            if lowest or call.version >= 4
        ],
        finalized_features_epoch=FEATURES_EPOCH,
        finalized_features=[
            FinalizedFeature(name, level, level) for name, (_, level) in FEATURES.items()
        ],
    )


def error_response(request: object, error: ApiError, call: Call) -> ApiVersionsResponse:
    is_too_new = error.code == Error.UNSUPPORTED_VERSION
    return ApiVersionsResponse(error.code, [_range_of(Api.API_VERSIONS)] if is_too_new else [])


def _range_of(api: Api) -> ApiRange:
    return ApiRange(api.key, api.versions[0], api.versions[-1])


HANDLER = ApiHandler[ApiVersionsRequest, ApiVersionsResponse](
    handle, error_response, acl=open_to_all
)

"""All that this release can store in its metadata, in the form of `0.1.0-metadata.json`."""

from dataclasses import MISSING, fields

import kbroker.extensions.installed  # noqa: F401 (it declares the extensions' settings)
from kbroker.config.broker import TOPIC_DEFAULTS
from kbroker.config.group import GroupConfig
from kbroker.config.limits import ConnectionLimits
from kbroker.config.topic import TopicConfig
from kbroker.controller.etcd_store import EtcdHead
from kbroker.controller.record_serde import STORED_FIELDS, STORED_TYPES
from kbroker.security import acls
from kbroker.security.credentials import SCRAM_CODES


def _fields_of(cls, stored_names):
    def describe(field):
        is_optional = (field.default, field.default_factory) != (MISSING, MISSING)
        name = field.type.__name__ if isinstance(field.type, type) else str(field.type)
        return f"optional {name}" if is_optional else name

    return {stored_names.get(field.name, field.name): describe(field) for field in fields(cls)}


def _values_of(settings):
    return {name: setting.kind.expects for name, setting in sorted(settings.items())}


def forms():
    codes = {
        "Resource": acls.Resource,
        "Pattern": acls.PatternType,
        "Operation": acls.Operation,
        "Permission": acls.Permission,
    }
    return {
        "records": {name: _fields_of(cls, STORED_FIELDS) for cls, name in STORED_TYPES.items()},
        "settings": {
            "TOPIC": _values_of(TopicConfig.declared),
            "BROKER": _values_of(TOPIC_DEFAULTS | ConnectionLimits.declared),
            "GROUP": _values_of(GroupConfig.declared),
        },
        "others": {
            "etcd's head": _fields_of(EtcdHead, {}),
            "an ACL": list(acls.Acl._fields),
            "an ACL's codes": {name: sorted(map(int, each)) for name, each in codes.items()},
            "mechanisms": sorted(SCRAM_CODES),
        },
    }

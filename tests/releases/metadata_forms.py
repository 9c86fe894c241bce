"""Prints all that a release can store in its metadata, as JSON. It also runs on release 0.1.0."""

import json
from dataclasses import MISSING, fields
from typing import get_args

from kbroker.config.broker import TOPIC_DEFAULTS
from kbroker.config.group import GroupConfig
from kbroker.config.limits import ConnectionLimits
from kbroker.config.topic import TopicConfig
from kbroker.controller.etcd_store import EtcdHead
from kbroker.controller.records import Record
from kbroker.security import acls
from kbroker.security.credentials import SCRAM_CODES


def _fields_of(cls):
    def describe(field):
        is_optional = (field.default, field.default_factory) != (MISSING, MISSING)
        name = field.type.__name__ if isinstance(field.type, type) else str(field.type)
        return f"optional {name}" if is_optional else name

    return {field.name: describe(field) for field in fields(cls)}


def _values_of(settings):
    return {name: setting.kind.expects for name, setting in sorted(settings.items())}


def forms():
    codes = acls.Resource, acls.PatternType, acls.Operation, acls.Permission
    return {
        "records": {cls.__name__: _fields_of(cls) for cls in get_args(Record)},
        "settings": {
            "TOPIC": _values_of(TopicConfig.declared),
            "BROKER": _values_of(TOPIC_DEFAULTS | ConnectionLimits.declared),
            "GROUP": _values_of(GroupConfig.declared),
        },
        "others": {
            "etcd's head": _fields_of(EtcdHead),
            "an ACL": list(acls.Acl._fields),
            "an ACL's codes": {each.__name__: sorted(map(int, each)) for each in codes},
            "mechanisms": sorted(SCRAM_CODES),
        },
    }


if __name__ == "__main__":
    print(json.dumps(forms(), indent=1))

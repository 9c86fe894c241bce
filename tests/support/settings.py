"""Reading and changing settings over the wire. A resource is a type and a name."""

from kbroker.protocol.messages.describe_configs import DescribeConfigsRequest, WantedConfigs
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.resources import AlterConfigOp, ResourceType

THIS_BROKER = ResourceType.BROKER, "1"
ALL_BROKERS = ResourceType.BROKER, ""


def of_topic(name):
    return ResourceType.TOPIC, name


def alter(wire, resource, values):
    """None as a value removes the override. Returns the error code."""
    changes = [
        ConfigChange(name, AlterConfigOp.DELETE, None)
        if value is None
        else ConfigChange(name, AlterConfigOp.SET, str(value))
        for name, value in values.items()
    ]
    request = IncrementalAlterConfigsRequest([ResourceChanges(*resource, changes)])
    return wire.call(request).responses[0].error_code


def described(wire, resource):
    request = DescribeConfigsRequest([WantedConfigs(*resource, None)], include_synonyms=True)
    return {each.name: each for each in wire.call(request).results[0].configs}

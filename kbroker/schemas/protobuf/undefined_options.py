"""Custom options that no import defines. Confluent keeps them as text, and protoc refuses them.

Protoc gets each as a string in an option of our own. In a descriptor that string is an unknown
field, which clients pass over and the printer turns back into the option.
"""

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from kbroker.schemas.protobuf.builtin_files import DESCRIPTOR_FILE

CARRIER_FILE = "kbroker/undefined_options.proto"
CARRIER_NUMBER = 2**29 - 1

_TARGETS = "File Message Field Oneof Enum EnumValue ExtensionRange Service Method"

CARRIER_TEXT = f'syntax = "proto2"; import "{DESCRIPTOR_FILE}";' + "".join(
    f"extend google.protobuf.{target}Options "
    f"{{ repeated bytes kbroker_undefined_{target} = {CARRIER_NUMBER}; }}"
    for target in _TARGETS.split()
)


def carrier_option(target: str, assignment: bytes) -> bytes:
    escaped = "".join(f"\\{byte:03o}" for byte in assignment)
    return f'(.kbroker_undefined_{target})="{escaped}"'.encode()


def carried_assignments(options: Message) -> list[str]:
    unknown = UnknownFieldSet(options)
    fields = (unknown[index] for index in range(len(unknown)))
    return [
        field.data.decode(errors="replace")
        for field in fields
        if field.field_number == CARRIER_NUMBER and isinstance(field.data, bytes)
    ]

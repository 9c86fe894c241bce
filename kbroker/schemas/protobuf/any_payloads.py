"""An `Any` may hold a type that the schema lacks. Its JSON then shows the bytes in base64.

The library would refuse it, so such a payload passes through the library as a `BytesValue`.
"""

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.wrappers_pb2 import BytesValue

ANY = "google.protobuf.Any"


class AnyTypes:
    """The one method of a pool that `json_format` calls."""

    def __init__(self, pool: DescriptorPool) -> None:
        self._pool = pool

    def FindMessageTypeByName(self, full_name: str) -> Descriptor:
        return self.find(full_name) or BytesValue.DESCRIPTOR

    def find(self, type_url: str) -> Descriptor | None:
        try:
            return self._pool.FindMessageTypeByName(type_url.rpartition("/")[2])
        except KeyError:
            return None


def wrapped(payload: bytes) -> bytes:
    return BytesValue(value=payload).SerializeToString()


def unwrapped(payload: bytes) -> bytes:
    return BytesValue.FromString(payload).value

from dataclasses import fields, is_dataclass
from importlib import import_module

from compat.behaviour.normalise import UNORDERED
from kbroker.protocol.apis import Api


def test_each_unordered_list_is_a_field_of_a_message():
    modules = {import_module(api.response_type.__module__) for api in Api}
    structs = {each for m in modules for each in vars(m).values() if isinstance(each, type)}
    known = {f"{s.__name__}.{f.name}" for s in structs if is_dataclass(s) for f in fields(s)}
    assert UNORDERED - known == set()

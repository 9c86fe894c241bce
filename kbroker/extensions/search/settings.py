"""The topic setting that turns the key index on."""

from kbroker.config.setting import Setting
from kbroker.config.value_types import BOOLEAN

KEY_INDEX = Setting(
    "key.index.enable", BOOLEAN, False,
    "Keep an index for `kbroker find --key`: 8 bytes a record.",
    broker_names={"key.index.enable": 1})  # fmt: skip

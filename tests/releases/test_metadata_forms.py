"""Whatever release 0.1.0 could not read is listed in `kbroker.controller.metadata_version`.

If one of these fails, list the new form there. The pinned file never changes.
"""

import json
from dataclasses import MISSING, fields
from pathlib import Path

import pytest

from kbroker.controller.metadata_version import NEW_FIELDS, NEW_RECORDS, NEW_SETTINGS
from kbroker.controller.record_serde import STORED_TYPES
from kbroker.protocol.resources import ResourceType
from tests.releases.metadata_forms import forms

PINNED = json.loads(Path(__file__).with_name("0.1.0-metadata.json").read_text())
PINNING_SCRIPT = Path(__file__).with_name("0.1.0-metadata-forms.txt")
CHOICES = "one of "


def test_records_that_are_not_gated_are_those_of_the_first_release():
    records = forms()["records"]
    for cls, name in NEW_FIELDS:
        del records[STORED_TYPES[cls]][name]
    for cls in NEW_RECORDS:
        del records[STORED_TYPES[cls]]
    assert records == PINNED["records"]
    # A gated field stays out of the stored form only if it is optional and empty.
    for cls, name in NEW_FIELDS:
        (field,) = (each for each in fields(cls) if each.name == name)
        assert not (field.default if field.default_factory is MISSING else field.default_factory())


@pytest.mark.parametrize("resource", PINNED["settings"])
def test_settings_that_are_not_gated_are_those_of_the_first_release(resource):
    settings, pinned = forms()["settings"][resource], PINNED["settings"][resource]
    for kind, name, value in NEW_SETTINGS:
        if kind is ResourceType[resource] and value is None:
            settings.pop(name, None)
        elif kind is ResourceType[resource]:
            choices = settings[name].removeprefix(CHOICES).split(", ")
            choices.remove(value)
            settings[name] = CHOICES + ", ".join(choices)
    if resource == "BROKER":  # That release keeps a broker's setting that it does not know.
        settings = {name: values for name, values in settings.items() if name in pinned}
    assert settings == pinned


def test_forms_that_have_no_gate_are_unchanged():
    assert forms()["others"] == PINNED["others"]

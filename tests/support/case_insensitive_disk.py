"""A stand-in for a Mac's file system, which keeps a name's case and ignores it in a look-up."""

import os
from contextlib import suppress

from kbroker.system.disk import Disk


def as_stored(path):
    """The path with each part spelled as the existing entry that it matches."""
    if os.path.lexists(path):
        return path
    parent, name = os.path.split(path)
    parent = as_stored(parent)
    with suppress(OSError):
        name = next((each for each in os.listdir(parent) if each.lower() == name.lower()), name)
    return os.path.join(parent, name)


def _ignoring_case(operation):
    return lambda self, path, **options: operation(self, as_stored(path), **options)


class CaseInsensitiveDisk(Disk):
    open = _ignoring_case(Disk.open)
    size = _ignoring_case(Disk.size)
    modified_ms = _ignoring_case(Disk.modified_ms)
    exists = _ignoring_case(Disk.exists)
    names_in = _ignoring_case(Disk.names_in)
    make_folder = _ignoring_case(Disk.make_folder)
    remove = _ignoring_case(Disk.remove)
    remove_empty_folder = _ignoring_case(Disk.remove_empty_folder)
    sync_folder = _ignoring_case(Disk.sync_folder)

    def rename(self, source, target):
        source, stored = as_stored(source), as_stored(target)
        super().rename(source, target if stored == source else stored)

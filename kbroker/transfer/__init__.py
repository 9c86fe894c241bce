"""Backup, restore and import: copying a cluster into a file or into a data directory."""

import kbroker.extensions.installed  # noqa: F401 (it declares the extensions' settings)

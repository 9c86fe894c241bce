"""Backup, restore and import: copying a cluster into a file or into a data directory."""

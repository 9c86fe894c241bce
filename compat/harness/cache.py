"""Folders in the checkout's cache, which are filled on first use."""

import fcntl
import hashlib
import shutil
from pathlib import Path

CACHE = Path(__file__).resolve().parents[2] / ".cache"


def cached(kind, identity, fill):
    """One process calls `fill(folder)`, and any others that ask meanwhile wait for it."""
    folder = CACHE / kind / hashlib.sha256(identity.encode()).hexdigest()[:16]
    # An environment cannot be renamed, so a marker tells a whole one from an interrupted one.
    whole = folder / "whole"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not whole.exists():
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            whole.write_text(identity)
    return folder


def contents_of(files):
    """An identity that changes with any of these text files."""
    return "".join(f"{file.name}\n{file.read_text()}" for file in sorted(files))

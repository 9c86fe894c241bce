"""What replicas hold on disk."""

from contextlib import suppress

from kbroker.protocol.batch import split_batches


def batches_in(folder, from_offset=0):
    files = sorted(folder.glob("*.log"))
    batches = (each for file in files for each in split_batches(file.read_bytes()))
    return [bytes(batch) for header, batch in batches if header.base_offset >= from_offset]


def are_alike(folders):
    """Byte for byte, past what any has compacted or deleted, as each does that in its own time."""
    with suppress(FileNotFoundError):  # A broker is replacing a segment.
        marks = (f / name for f in folders for name in ("cleaner-offset", "log-start-offset"))
        start = max((int(mark.read_text()) for mark in marks if mark.exists()), default=0)
        first, *others = (batches_in(folder, start) for folder in folders)
        return all(each == first for each in others)
    return False

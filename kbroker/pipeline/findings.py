"""What `verify` reports."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Finding(NamedTuple):
    kind: str  # docs/pipeline.md lists them. An `unreadable` one has no partition or offsets.
    topic: str
    partition: int
    offsets: int  # How many, from `first` to `last`.
    first: int
    last: int


@dataclass
class VerifyResult:
    same: int = 0
    gone_from_log: int = 0  # Archived, and since removed by retention or compaction.
    findings: list[Finding] = field(default_factory=list)
    unreadable_files: list[str] = field(default_factory=list)  # Their paths within the archive.
    rejected: int = 0  # Those of `same` that are in a table's rejected table.

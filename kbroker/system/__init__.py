"""The clock, the disk, threads and scheduling, behind interfaces that tests can replace."""

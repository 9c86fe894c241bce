"""Partitions as this broker serves them: roles, appends, fetches and the high watermark."""

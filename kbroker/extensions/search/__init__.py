"""Finds records by key, tag or time in a leader's log."""

"""Observability: events, metrics and the audit log."""

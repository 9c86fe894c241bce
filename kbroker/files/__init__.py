"""Reads users' CSV and JSON Lines files as records, and refuses what is ambiguous."""

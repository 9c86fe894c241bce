"""Serving requests: authentication, dispatch, and one handler for each API."""

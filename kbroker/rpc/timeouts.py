"""The `timeout_ms` that requests carry."""

INTERNAL_TIMEOUT_MS = 5000  # Of a broker's own requests and appends.
CLIENT_TIMEOUT_MS = 20_000  # Of requests that are sent for a user.

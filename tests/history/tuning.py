"""Client settings that all three libraries get, so that they come back quickly after a fault."""

BACKOFF_MS = 20
MAX_BACKOFF_MS = 100
HANG_S = 10
POLL_MS = 50
SESSION_TIMEOUT_MS = 30_000
TIMEOUT_S = 90

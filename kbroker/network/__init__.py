"""The socket server. It reads and writes size-prefixed frames, and knows no API."""

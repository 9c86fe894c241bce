"""The HTTP API, the metrics and the console. It needs the `web` extra."""

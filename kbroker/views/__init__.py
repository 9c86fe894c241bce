"""The JSON and the words that the CLI and the HTTP API both show, built on the client library."""

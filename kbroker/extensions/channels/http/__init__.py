"""Channels over HTTP, Server-Sent Events and WebSocket."""

"""Clients' regular expressions, as in subscriptions (KIP-848), run under a CPU limit."""

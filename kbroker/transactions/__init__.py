"""The transaction coordinator (KIP-98), whose state is stored in `__transaction_state`."""

"""SASL/OAUTHBEARER. Only `extra` and `settings` can be imported without the `oauth` extra."""

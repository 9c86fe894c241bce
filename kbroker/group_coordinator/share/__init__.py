"""Share groups (KIP-932): their members, assignments and stored partition state."""

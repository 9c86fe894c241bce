"""The broker lifecycle in a cluster: registration, sessions, ISR changes and shutdown."""

"""What the broker tells about itself: events, measures and the audit log."""

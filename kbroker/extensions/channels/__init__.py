"""Many small ordered streams in one partition, counted alike by every node that reads it."""

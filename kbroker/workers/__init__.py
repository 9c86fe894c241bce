"""`--workers N`: several brokers over one data directory, each a process with its own core."""

"""Reads a topic into an Arrow table or a file, without a JVM."""

"""A schema registry with Confluent's REST API, and the checks that hold producers to it."""

"""The table job: keeps a Delta Lake table of a topic. `job` is the place to start reading."""

"""Reads users' CSV files as records, and refuses what is ambiguous.

Spark's tasks run parts of this package where kbroker is not installed. So its modules import only
each other, `kbroker.errors` and the standard library, until a function needs a detector.
They import each other's names, since a whole module does not always pickle.
"""

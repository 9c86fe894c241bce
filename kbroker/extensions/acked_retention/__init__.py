"""Deletes segments early, once chosen groups have consumed them."""

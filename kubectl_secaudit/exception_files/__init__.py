"""The exceptions file: reading it, and adding to it."""

"""Finds pods that cannot share their volume."""

"""Tries fields that nobody uses yet."""

"""The Pod Security checks."""

"""Turns results into text, one module a format."""

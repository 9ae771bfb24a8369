"""Finds who made a change: proof, or else the list of candidates."""

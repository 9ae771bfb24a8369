"""The dry-runs of each step that a real pod would pass, and what their answers are worth."""

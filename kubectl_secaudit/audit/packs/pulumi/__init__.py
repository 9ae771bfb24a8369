"""Runs Pulumi policy packs, unmodified, over the Analyzer protocol."""

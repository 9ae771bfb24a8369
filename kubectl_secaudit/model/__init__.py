"""Results, paths and other values that every layer shares."""

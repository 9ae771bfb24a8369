"""Finds the fix for a conflict: search for candidates, verify them by dry-run, and render one."""

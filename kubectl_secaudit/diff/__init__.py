"""Finds what admission changes in a pod, rates each change and names its source."""

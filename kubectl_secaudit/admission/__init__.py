"""What admission does to a pod, and who does it."""

"""Workloads from files or a cluster, and the pods that their controllers submit."""

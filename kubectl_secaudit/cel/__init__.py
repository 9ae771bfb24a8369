"""Kubernetes' dialect of CEL."""

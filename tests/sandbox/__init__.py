"""A real Kubernetes control plane on loopback, for the tests and the demo: docs/testing.md."""

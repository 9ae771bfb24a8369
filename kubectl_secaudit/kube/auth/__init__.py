"""Which cluster to talk to, and as whom: the kubeconfig, credentials and certificates."""

"""Pure models of what the API server does. Nothing here talks to a cluster."""

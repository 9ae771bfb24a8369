"""The one door to the cluster. Nothing here can persist anything."""

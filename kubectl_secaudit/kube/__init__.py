"""Everything that talks to a cluster. Nothing here can persist an object."""

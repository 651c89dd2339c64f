"""A cluster's store: objects, a catalog of them, and each node's cache. See `docs/cluster.md`."""

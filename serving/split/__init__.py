"""The split placement: an ingress, and deployments that scale apart. See `docs/cluster.md`."""

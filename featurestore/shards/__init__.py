"""A store in object storage: a folder of shards that never change. See `docs/precompute.md`."""

from featurestore.shards.folder import read_batches

__all__ = ["read_batches"]

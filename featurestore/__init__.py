"""Feature records and the LMDB store that keeps them."""

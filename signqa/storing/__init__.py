"""The library's side of the feature store: what is made once, kept, and found again."""

"""The job that fills a store from a corpus. `job.precompute` runs it."""

"""`signqa loadtest`, and the engine that the serving benchmarks share with it."""

"""The HTTP server: the pipeline's stages in a Ray Serve deployment."""

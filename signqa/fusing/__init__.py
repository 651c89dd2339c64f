"""Runs the Multi-layer Fusing Transformer."""

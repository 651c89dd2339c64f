"""Scores answers and readings against gold labels."""

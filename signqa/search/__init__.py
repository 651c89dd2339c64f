"""Finds photos by what is written in them."""

"""Answers from an OpenAI-compatible vision endpoint. Nothing here runs unless configured."""

"""Pictures of what was read, and of the evidence for an answer."""

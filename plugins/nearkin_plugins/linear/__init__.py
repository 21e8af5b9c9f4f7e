"""Linear algebra that the closed-form methods share."""

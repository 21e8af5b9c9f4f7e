"""A version together with what has happened since it was trained."""

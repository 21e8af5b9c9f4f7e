"""Methods: a graph becomes vectors."""

"""The log and the graph: what goes into training."""

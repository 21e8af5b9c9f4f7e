"""From a location to a log, and an account of how it was read."""

"""The event log: what happens between training runs, kept outside the versions."""

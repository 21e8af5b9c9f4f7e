"""Trains in child processes: on request, on a schedule, or after new events."""

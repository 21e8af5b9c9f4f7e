"""Steps from interactions to interactions."""

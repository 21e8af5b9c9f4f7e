"""Loads event logs and tables of items or users, and summarizes and checks what was read."""

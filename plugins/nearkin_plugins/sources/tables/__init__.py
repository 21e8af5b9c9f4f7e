"""Interprets a table from any source: assigns roles to its columns, and parses their values."""

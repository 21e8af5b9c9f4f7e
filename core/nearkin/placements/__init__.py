"""Placements as a user writes them: reading, checking and editing them, and what they earned."""

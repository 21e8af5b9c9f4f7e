"""Models on disk, as numbered versions that never change."""

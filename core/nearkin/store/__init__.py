"""Models on disk, as numbered versions that never change."""

DEFAULT_FOLDER = "nearkin-store"

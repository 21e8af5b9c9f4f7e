"""Keeps trained models as numbered versions that never change, in a folder or a bucket."""

DEFAULT_FOLDER = "nearkin-store"

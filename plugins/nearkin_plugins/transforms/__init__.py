"""The built-in transforms, which filter or reweigh a log before a method trains on it."""

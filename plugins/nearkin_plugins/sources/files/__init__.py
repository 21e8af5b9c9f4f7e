"""Readers that open each supported file format as an `InputTable`."""

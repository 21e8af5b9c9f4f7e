"""Exports lists and vectors in bulk, to CSV or Parquet files and to database tables."""

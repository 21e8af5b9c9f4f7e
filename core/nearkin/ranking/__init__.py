"""The ranker: from a candidate's features to its chance of coming next."""

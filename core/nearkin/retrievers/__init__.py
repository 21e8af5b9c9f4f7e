"""Where a list's candidates come from. A new retriever is a new module here."""

"""Pages for looking at models and their recommendations. They use no script."""

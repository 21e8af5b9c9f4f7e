"""What a ranker knows of each candidate. A new feature is a new module here."""

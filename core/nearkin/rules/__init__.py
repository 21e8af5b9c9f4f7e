"""What changes a list after it is ranked. A new rule is a new module here."""

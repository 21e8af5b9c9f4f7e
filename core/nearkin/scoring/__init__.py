"""What a method learns, and how it scores a user against an item."""

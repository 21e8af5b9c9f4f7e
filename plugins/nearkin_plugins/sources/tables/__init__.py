"""What a table means, wherever it came from: its columns, and their values."""

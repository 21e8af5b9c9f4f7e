"""How good a model's lists are."""

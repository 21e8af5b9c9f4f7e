"""Search: the words of the items' texts, their index, spelling, and sentence encoders."""

"""What a version knows, whatever its method, for the lists that are not "for you"."""

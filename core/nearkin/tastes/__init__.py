"""What a log says about its users, whatever the method: their tastes, and how active they are."""

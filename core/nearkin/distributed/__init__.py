"""Training on several processes, called ranks, each of which holds a shard of the users."""

"""What was done to a cluster, and what follows from it."""

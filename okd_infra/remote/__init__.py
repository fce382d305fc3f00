"""SSH to a running helper, and through it to the nodes."""

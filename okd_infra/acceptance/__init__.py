"""The acceptance run: a new stack's whole life, by the commands that a user would type."""

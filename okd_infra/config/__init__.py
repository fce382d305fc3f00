"""The stack's settings: how they are read, what they mean and what makes them wrong."""

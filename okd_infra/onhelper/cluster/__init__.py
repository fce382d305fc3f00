"""Reads and changes the cluster through its API."""

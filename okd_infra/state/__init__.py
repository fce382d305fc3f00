"""The record of what was deployed, and its comparison with the current settings."""

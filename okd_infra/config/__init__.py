"""Finds a stack's settings, and parses them into frozen models."""

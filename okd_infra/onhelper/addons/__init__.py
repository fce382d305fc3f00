"""Applies add-ons, waits for them, prunes what they no longer want, and reports their faults."""

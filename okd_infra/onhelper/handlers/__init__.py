"""The handlers of the calls that `protocol` declares."""

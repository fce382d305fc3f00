"""Scripts for `sudo python3 -`, for a helper that does not have the program yet."""

"""Creates and serves the files from which blank nodes boot."""

"""Manages the helper machine itself: its programs, files, jobs and stored state."""

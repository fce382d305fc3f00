"""Gives a running cluster the settings that its nodes first got from the installer."""

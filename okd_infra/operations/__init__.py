"""The commands that change a lab in several steps. Each can be run again after an interruption."""

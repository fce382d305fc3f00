"""What the commands do. One that changes a lab can be run again after an interruption."""

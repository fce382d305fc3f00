"""A machine that boots, installs and runs CoreOS, as a thread and a network namespace."""

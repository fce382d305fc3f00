"""The questions of `init`. Each has a command-line option. Choices come from the hypervisor."""

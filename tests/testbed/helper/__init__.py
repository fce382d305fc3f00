"""A real Debian 13 that cloud-init sets up, run as a VM or, much faster, as a container."""

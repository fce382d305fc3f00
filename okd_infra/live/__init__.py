"""What talks to a running Proxmox host or helper."""

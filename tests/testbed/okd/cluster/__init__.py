"""A real Kubernetes control plane, with stand-ins for what OKD adds to it."""

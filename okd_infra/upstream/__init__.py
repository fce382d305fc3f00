"""What the workstation reads from the web: lists of releases, files, charts and manifests."""

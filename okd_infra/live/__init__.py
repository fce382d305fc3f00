"""Holds only `steps`, whose module path is stored in the Pulumi state of every stack."""

"""Asks OKD's and OpenShift's own services which releases exist, from the workstation."""

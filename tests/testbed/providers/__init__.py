"""Stand-ins for the proxmoxve and command plugins, which the real Pulumi engine drives.

Every `pulumi` call starts them, so they import neither the Pulumi SDK nor the rest of the lab.
"""

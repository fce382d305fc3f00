"""What an update does besides making VMs: the checks, the three phases and the pre-delete hooks.

Each phase has a `request`, which the Pulumi program renders from the plan, and a list of `tasks`,
which a command resource runs. Nothing here imports Pulumi.
"""

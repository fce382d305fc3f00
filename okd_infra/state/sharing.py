"""The advice for someone whose Pulumi backend does not have the lab's state.

A fresh clone and a lost state look the same. The clone is far more common, and `okd-infra adopt`
would lock its colleagues out. So no message suggests that command.
"""

LOG_IN = (
    "if a colleague deployed this lab, log in to the shared backend that holds its state: "
    "pulumi login URL (see docs/team.md)"
)
LOG_IN_OR_RECOVER = f"{LOG_IN}; if nobody has that state any more, see docs/ownership.md#lost-state"

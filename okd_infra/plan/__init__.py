"""The plan: every name, address, MAC and VM id, derived here and nowhere else.

These values identify users' VMs. Changing a derivation would replace the VMs, so none may change.
"""

from okd_infra.plan.derive import History
from okd_infra.plan.machine import Machine
from okd_infra.plan.model import Plan

__all__ = ["History", "Machine", "Plan"]

"""Restarting, stopping and starting machines."""

from __future__ import annotations

from typing import TypedDict

from .base import Look, Maintain, Verb


class Lifetimes(TypedDict):
    installed_at: float
    expire_at: float | None  # the kubelets' signer


class Sideline(TypedDict):
    nodes: list[str]
    seconds: int  # after which they are put back into the load balancer in any case


HAND_OVER = Verb[str, None]("hand-over", "traffic")
CERTIFICATES = Verb[Look, Lifetimes]("certificates", "maintenance")
CORDON = Verb[Maintain, None]("cordon", "maintenance")
EVACUATE = Verb[Maintain, None]("evacuate", "maintenance")
REJOIN = Verb[Maintain, None]("rejoin", "maintenance")
SIDELINE = Verb[Sideline, None]("sideline", "traffic")

"""The attackers that a release must withstand. Each becomes an asset and a line of the verdict."""

from importlib import import_module

from release_audit.attackers import singling_out
from release_audit.attackers.attacker import Attacker

# Each is a module here that defines `ATTACKER`.
_MODULES = (
    "trip_crowd",
    "commuter",
    "linkage",
    "relinking",
    "difference",
    "inference",
    "intersection",
    "membership",
    "unicity",
)

ATTACKERS: tuple[Attacker, ...] = (
    *singling_out.ATTACKERS,
    *(import_module(f"{__package__}.{name}").ATTACKER for name in _MODULES),
)

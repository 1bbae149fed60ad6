"""The attackers that a release must withstand. Each entry becomes an asset and a line of the verdict."""

from release_audit.attackers import (
    difference,
    inference,
    intersection,
    linkage,
    membership,
    relinking,
    singling_out,
    unicity,
)

ATTACKERS = (
    *singling_out.ATTACKERS,
    linkage.ATTACKER,
    relinking.ATTACKER,
    difference.ATTACKER,
    inference.ATTACKER,
    intersection.ATTACKER,
    membership.ATTACKER,
    unicity.ATTACKER,
)

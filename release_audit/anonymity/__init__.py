"""Group anonymity, inference and unicity. docs/linkage.md describes them."""

from release_audit.anonymity.classes import (
    Anonymity,
    background_knowledge_attack,
    composition_attack,
    homogeneity_attack,
    table_anonymity,
)
from release_audit.anonymity.rules import attribute_inference
from release_audit.anonymity.unicity import unicity

__all__ = [
    "Anonymity",
    "attribute_inference",
    "background_knowledge_attack",
    "composition_attack",
    "homogeneity_attack",
    "table_anonymity",
    "unicity",
]

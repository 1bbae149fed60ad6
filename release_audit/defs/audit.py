"""One audit's place in a code location: its names, its home, and where its extracts come from."""

from dataclasses import dataclass
from typing import Any

import dagster as dg

from release_audit.store.home import Home

JOB, POLICY_JOB, SUGGEST_JOB = "audit_extract", "check_policy", "suggest_forms"
APPROVE_JOB, REJECT_JOB, DRY_RUN_JOB = "approve_release", "reject_release", "dry_run"
BY_HAND = (SUGGEST_JOB, APPROVE_JOB, REJECT_JOB, DRY_RUN_JOB)  # None of these counts as an audit of its extract.

Source = dg.AssetsDefinition | dg.AssetSpec


@dataclass(frozen=True)
class Audit:
    """Without a name, everything goes by its bare one."""

    home: Home
    name: str = ""
    source: Source | None = None

    def named(self, bare: str) -> str:
        return f"{self.name}_{bare}" if self.name else bare

    def key(self, bare: str) -> dg.AssetKey:
        return dg.AssetKey([self.name, bare] if self.name else bare)

    def tag(self, bare: str) -> str:
        return self.key(bare).to_user_string()

    @property
    def partitions(self) -> "dg.PartitionsDefinition[Any] | None":
        return (
            self.source.partitions_def if self.source else dg.DynamicPartitionsDefinition(name=self.named("extracts"))
        )

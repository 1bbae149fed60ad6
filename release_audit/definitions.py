"""The code location that workspace.yaml names: one audit, under bare names."""

import dagster as dg

from release_audit.defs.audit import Audit
from release_audit.defs.build import build_definitions
from release_audit.store.home import Home

defs = dg.Definitions.merge(build_definitions(Audit(Home.locate())), dg.Definitions(executor=dg.in_process_executor))

"""The code location that workspace.yaml names."""

from release_audit.defs.build import build_definitions
from release_audit.store.home import Home

defs = build_definitions(Home.locate())

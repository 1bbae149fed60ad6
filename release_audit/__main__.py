from release_audit.cli import launch

launch()

import typer

from benchmarks import aggregates, cloaking, interfaces, linkage, peers, private_trips, protection, scale, trips

app = typer.Typer(no_args_is_help=True, add_completion=False)
for benchmark in (
    peers.fastmob,
    peers.gowalla,
    peers.self_join,
    scale.attacks,
    scale.run,
    scale.extremes,
    scale.largest,
    scale.cluster,
    protection.suppression,
    protection.suggest,
    linkage.linkage,
    aggregates.density,
    aggregates.membership,
    trips.trip_scores,
    trips.layout,
    trips.stays,
    trips.trip_runs,
    private_trips.private_trips,
    cloaking.streets,
    cloaking.cloaking,
    interfaces.commands,
    interfaces.calls,
    interfaces.inbox,
):
    app.command()(benchmark)
if __name__ == "__main__":
    app()

import typer

from benchmarks import peers, protection, scale

app = typer.Typer(no_args_is_help=True, add_completion=False)
for benchmark in (
    peers.fastmob,
    peers.gowalla,
    peers.self_join,
    scale.attacks,
    scale.run,
    scale.cluster,
    protection.suppression,
    protection.suggest,
):
    app.command()(benchmark)
app()

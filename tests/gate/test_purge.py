import polars as pl

from release_audit.gate.purge import purge
from release_audit.store.dossier import Dossier
from release_audit.store.ledger import Ledger
from tests.scenes import RISKY


def test_it_deletes_every_table_that_we_wrote_and_nothing_else(scene, tmp_path):
    scene.extract(RISKY).audit()
    dossier, private, outside = Dossier(scene.home, scene.key), scene.home.private, tmp_path / "outside"
    dossier.save("step", {}, {"novel": pl.DataFrame({"person": [1]})})
    dossier.save("step", {}, {})  # No record names that table any more.
    (scene.folder / ".novel.parquet.partial").touch()
    theirs = [private / "mine.parquet", private / ".mine.partial", scene.folder / "mine.parquet"]
    theirs += [
        private / "exports/candidate.parquet",
        *(outside / name for name in ("source", "ids.parquet", "data.csv")),
    ]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("theirs")
    links = [private / "linked-0123456789ab", scene.folder / "staging"]
    for link in links:
        link.symlink_to(outside)

    assert purge(scene.home, Ledger(scene.home)).linked == links
    assert all(path.exists() for path in theirs)
    assert [path.name for path in scene.folder.glob("*.parquet*")] == ["mine.parquet"]

    (scene.folder / "novel.parquet").write_text("theirs, now that ours has gone")
    assert purge(scene.home, Ledger(scene.home)).files == 0

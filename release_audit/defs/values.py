"""What the edges of the graph carry, and where it is kept. None of it is about a person."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import dagster as dg
from pydantic import TypeAdapter

from release_audit.store.files import write_whole
from release_audit.store.home import Home


@dataclass(frozen=True)
class Made:
    """Names a step's work, whose tables stay under private/. The next step checks their seals for itself."""

    extract: str
    report: Path | None = None


Value = Made | Path

_JSON: TypeAdapter[Value] = TypeAdapter(Value)


class Values(dg.IOManager):
    """The audit's own, since a host's may take only frames, and should hold nothing of an audit."""

    def __init__(self, home: Home) -> None:
        self._folder = home.private / "values"

    def handle_output(self, context: dg.OutputContext, obj: Value) -> None:
        self.store(context.asset_key, context.asset_partition_key if context.has_asset_partitions else None, obj)

    def store(self, key: dg.AssetKey, partition: str | None, value: Value) -> None:
        self._folder.mkdir(exist_ok=True)
        write_whole(self._path(key, partition), _JSON.dump_json(value))

    def load_input(self, context: dg.InputContext) -> Value | dict[str, Value] | None:
        """Of several partitions, the values of those that have one."""
        key, partitions = context.asset_key, context.asset_partition_keys if context.has_asset_partitions else []
        if context.has_asset_partitions and not (context.has_partition_key and len(partitions) == 1):
            return {partition: value for partition in partitions if (value := self.stored(key, partition))}
        value = self.stored(key, *partitions)
        if value is None and key.path[-1] == "published_release":  # Our own steps say for themselves what they lack.
            raise dg.Failure(f"{key.to_user_string()} has published nothing here.", allow_retries=False)
        return value

    def stored(self, key: dg.AssetKey, partition: str | None = None) -> Value | None:
        path = self._path(key, partition)
        return _JSON.validate_json(path.read_bytes()) if path.exists() else None

    def _path(self, key: dg.AssetKey, partition: str | None) -> Path:
        name = "@".join(quote(part, safe="") for part in (key.to_user_string(), partition or ""))
        return self._folder / f"{name}.json"

"""The home folder: the policy, the inbox, what was published, and what must stay private."""

import hmac
import logging
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from release_audit.core.errors import HomeError
from release_audit.policy.presets import preset_policy
from release_audit.store.files import write_whole

if TYPE_CHECKING:
    from release_audit.settings import Release

log = logging.getLogger(__name__)

_SECRET_BYTES = 32


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def locate(cls, given: Path | None = None, default: str = "audit-home") -> "Home":
        return cls(Path(given or os.environ.get("RELEASE_AUDIT_HOME") or default).expanduser().resolve())

    @property
    def policy(self) -> Path:
        return self.root / "policy.toml"

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def published(self) -> Path:
        return self.root / "published"

    @property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def ledger(self) -> Path:
        return self.private / "ledger.duckdb"

    @property
    def dagster(self) -> Path:
        return self.private / "dagster"

    @property
    def _secret(self) -> Path:
        return self.private / "secret.key"

    @property
    def _fingerprint(self) -> Path:
        return self.private / "secret.check"

    @property
    def secret_trusted(self) -> bool:
        """Whether the secret is known to be the home's own. Release-audit 0.1 kept no fingerprint of it."""
        return self._fingerprint.exists()

    def trust_secret(self) -> None:
        """Refuse any other secret from now on."""
        write_whole(self._fingerprint, _fingerprint_of(self._read_secret()))

    @property
    def initialised(self) -> bool:
        """Whether someone chose this home with `init`, rather than a run making it in passing."""
        return (self.private / "initialised").exists()

    def initialise(self, preset: str = "public") -> "Home":
        (self.create(preset).private / "initialised").touch()
        return self

    def partitions(self, release: "Release") -> Path:
        """Where people's frozen partitions for one kind of cloaking are kept."""
        kind = f"{release.partitioning}-{release.cell_m:.12g}-{release.max_location_probability:.12g}"
        return self.private / f"partitions-{kind}.parquet"

    def staging(self, extract: str, folder: str) -> Path:
        """Where a release is written. It is there for as long as its publication is unfinished."""
        return self.private / extract / f"staging-{folder}"

    def exists(self) -> bool:
        return self._secret.exists()

    def require(self) -> "Home":
        if not self.exists():
            raise HomeError(f"{self.root} is not a home. Pass --home, or create one with `release-audit init`.")
        return self

    def create(self, preset: str = "public") -> "Home":
        """Make whatever is missing. A new home is announced, since it knows of no earlier release."""
        policy = preset_policy(preset)
        try:
            for folder in (self.inbox, self.published):
                folder.mkdir(parents=True, exist_ok=True)
            self.private.mkdir(0o700, exist_ok=True)
            self.private.chmod(0o700)
            self.dagster.mkdir(exist_ok=True)
            with FileLock(self.private / "home.lock"):
                if self.exists():
                    self._read_secret()
                    return self
                if self.ledger.exists() or self.secret_trusted:
                    raise HomeError(f"{self._secret} is missing, so past releases cannot be recognised. Restore it.")
                if not self.policy.exists():
                    write_whole(self.policy, policy.encode())
                write_whole(self._secret, secrets.token_bytes(_SECRET_BYTES))
                self._secret.chmod(0o600)
                self.trust_secret()
        except OSError as error:
            raise HomeError(f"Cannot use {self.root} as a home: {error.strerror}.") from None
        log.warning("Created a new home in %s. It knows of no earlier release.", self.root)
        return self

    def run_lock(self) -> FileLock:
        """Held for a whole run. Runs take turns: each uses every core, and checks what the last published."""
        return FileLock(self.private / "run.lock")

    def keyed(self, purpose: str, message: str) -> bytes:
        """A digest that only this home can compute."""
        return hmac.digest(self._read_secret(), f"{purpose}\0{message}".encode(), "sha256")

    def wrong_secret(self) -> HomeError:
        return HomeError(
            f"{self._secret} is not the key that this home was made with, so the people and extracts of past "
            "releases cannot be recognised. Restore it."
        )

    def _read_secret(self) -> bytes:
        secret = self._secret.read_bytes()
        altered = self.secret_trusted and self._fingerprint.read_bytes() != _fingerprint_of(secret)
        if altered or len(secret) != _SECRET_BYTES:
            raise self.wrong_secret()
        return secret


def _fingerprint_of(secret: bytes) -> bytes:
    return hmac.digest(secret, b"fingerprint\0", "sha256").hex().encode()

"""The home folder: the policy, the inbox, what was published, and what must stay private."""

import logging
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from release_audit.core.errors import HomeError
from release_audit.core.keys import Secret
from release_audit.policy.presets import preset_policy
from release_audit.store.files import write_whole

log = logging.getLogger(__name__)

MANIFEST = "datapackage.json"  # in each release's folder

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
    def erased(self) -> Path:
        return self.private / "erased"

    @property
    def erasing(self) -> Path:
        """It is there for as long as an erasure is unfinished."""
        return self.private / "erasing"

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
        write_whole(self._fingerprint, self.secret().fingerprint())

    @property
    def initialised(self) -> bool:
        """Whether someone chose this home with `init`, rather than a run making it in passing."""
        return (self.private / "initialised").exists()

    def initialise(self, preset: str = "public") -> "Home":
        (self.create(preset).private / "initialised").touch()
        if not self.policy.exists():
            write_whole(self.policy, preset_policy(preset).encode())
        return self

    def frozen(self, name: str) -> Path:
        """Where a table is kept that a form needs unchanged in every later release."""
        return self.private / f"{name}.parquet"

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
                    self.secret()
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

    def wrong_secret(self) -> HomeError:
        return HomeError(
            f"{self._secret} is not the key that this home was made with, so the people and extracts of past "
            "releases cannot be recognised. Restore it."
        )

    def secret(self) -> Secret:
        secret = Secret(self._secret.read_bytes())
        altered = self.secret_trusted and self._fingerprint.read_bytes() != secret.fingerprint()
        if altered or len(secret.key) != _SECRET_BYTES:
            raise self.wrong_secret()
        return secret

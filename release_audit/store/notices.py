"""Tells people what happened, through Apprise. A notice stays in the outbox until its address has taken it."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from filelock import FileLock, Timeout
from pydantic import BaseModel

from release_audit.core.errors import PolicyError
from release_audit.policy.loading import load_policy
from release_audit.settings.policy import Notify
from release_audit.settings.policy import Topic as Topic
from release_audit.store.files import write_whole
from release_audit.store.home import Home


class Notice(BaseModel):
    title: str
    body: str
    taken: list[str] = []  # digests of the addresses that have it, since an address may hold a password


class Outbox(BaseModel):
    waiting: list[Notice] = []
    once: list[str] = []  # what must not be told again
    failed_at: float = 0


class Unsent(NamedTuple):
    notices: int
    addresses: list[int]  # that failed, by their position under [notify] urls


def post(home: Home, topic: Topic, about: str, body: str, once: str | None = None) -> None:
    """Put a notice in the outbox, if the home's policy wants it."""
    if (settings := _settings(home)).urls and topic in settings.on:
        with _outbox(home) as outbox:
            if once not in outbox.once:
                outbox.waiting.append(Notice(title=f"release-audit: {about}: {topic}", body=body))
                outbox.once += filter(None, [once])


def send(home: Home, pause_seconds: float = 0) -> Unsent:
    """Send what waits, in order, unless that failed within the pause. After a kill, one notice may go twice."""
    if not (home.private / "outbox.json").exists() or not (urls := _settings(home).urls):
        return Unsent(0, [])
    failed, digests = list[int](), [hashlib.sha256(url.encode()).hexdigest() for url in urls]
    # One sender at a time, and no run waits for a slow server to post its notice.
    with suppress(Timeout), FileLock(home.private / "sender.lock", timeout=0):
        with _outbox(home) as outbox:
            due = [] if 0 <= time.time() - outbox.failed_at < pause_seconds else list(outbox.waiting)
        for position, notice in enumerate(due):
            for number, (url, digest) in enumerate(zip(urls, digests, strict=True), start=1):
                if digest in notice.taken or number in failed:
                    continue
                if _delivered(url, notice):
                    with _outbox(home) as outbox:
                        outbox.waiting[position].taken.append(digest)
                else:
                    failed.append(number)
        with _outbox(home) as outbox:
            outbox.waiting = [notice for notice in outbox.waiting if set(digests) - set(notice.taken)]
            outbox.failed_at = time.time() if failed else outbox.failed_at
        return Unsent(len(outbox.waiting), failed)
    return Unsent(0, [])


def _delivered(url: str, notice: Notice) -> bool:
    import apprise

    with suppress(Exception):  # Its words could quote the address.
        return bool(apprise.Apprise(url).notify(notice.body, notice.title, body_format=apprise.NotifyFormat.TEXT))
    return False


def _settings(home: Home) -> Notify:
    """Those of the last policy that could be read, so that a broken one can be told of."""
    last = home.private / "notify.json"
    try:
        settings = load_policy(home.policy).notify
    except PolicyError:
        return Notify.model_validate_json(last.read_bytes()) if last.exists() else Notify()
    if not settings.urls:
        last.unlink(missing_ok=True)
    elif not last.exists() or last.read_bytes() != settings.model_dump_json().encode():
        with FileLock(home.private / "outbox.lock"):
            write_whole(last, settings.model_dump_json().encode())
    return settings


@contextmanager
def _outbox(home: Home) -> Iterator[Outbox]:
    path = home.private / "outbox.json"
    with FileLock(home.private / "outbox.lock"):
        stored = path.read_bytes() if path.exists() else b"{}"
        yield (outbox := Outbox.model_validate_json(stored))
        if (content := outbox.model_dump_json().encode()) != stored:
            write_whole(path, content)

"""What a steward does to a scene, without Dagster or a process of its own."""

import json
import re
import shlex
import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

from typer.testing import CliRunner

from release_audit.cli.commands import app
from release_audit.gate import audit, decisions
from release_audit.store.acts import Signed
from release_audit.store.ledger import Ledger
from tests.scenes import MONDAY, unseen, visits

APPROVAL = "\n[publish]\napproval = true\n"


class KilledError(Exception):
    pass


def killed(*_arguments, **_keywords):
    raise KilledError


def week(number, first=45):
    return visits((first, "ABA"), (25, "CD"), start=MONDAY + timedelta(weeks=number))


def no_report(case):
    return case.dossier.folder


def approve(scene, reason=None, candidate=None, policy_file=None):
    hold = decisions.hold_of(Ledger(scene.home), scene.key, candidate)
    return decisions.approve(scene.case(policy_file), hold, Signed("Officer", reason), no_report, unseen)


def dry_run(scene, **how):
    return audit.dry_run(scene.case(**how), Signed("Steward"), no_report, unseen)[0]


def acts(scene):
    return [act.kind for act in Ledger(scene.home).acts()]


def typed(scene, *arguments, stdin=None):
    """What a command prints. Its errors are raised."""
    line = [*map(str, arguments), "--home", str(scene.home.root)]
    return CliRunner().invoke(app, line, input=stdin, catch_exceptions=False)


def status(scene):
    return json.loads(typed(scene, "status", "--json").stdout)["items"]


def states(scene):
    return [item["state"] for item in status(scene)]


def commands_in(advice):
    return [shlex.split(line)[1:] for line in re.findall("`(release-audit .*?)`", advice)]


@contextmanager
def listener():
    """A server on the loopback address that takes Apprise's JSON, and answers with its `code`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            heard.notices += [notice] * (heard.code == 200)
            self.send_response(heard.code)
            self.end_headers()

        def log_message(self, *_arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        heard = SimpleNamespace(notices=[], code=200, url=f"json://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield heard
        server.shutdown()

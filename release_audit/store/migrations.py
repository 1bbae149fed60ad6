"""The ledger's schema, as the steps that lead to it."""

_VERSION_1 = """
CREATE TABLE format AS SELECT 1 AS version;
CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY, extract TEXT NOT NULL, decided_at_utc TIMESTAMP NOT NULL, passed BOOLEAN NOT NULL,
    candidate_sha256 TEXT NOT NULL, policy_sha256 TEXT NOT NULL, verdict TEXT NOT NULL
);
CREATE TABLE attacker_results (
    verdict_id INTEGER NOT NULL, attacker TEXT NOT NULL, passed BOOLEAN NOT NULL,
    measure TEXT, value DOUBLE, threshold DOUBLE,
    smallest_crowd BIGINT, max_risk DOUBLE, mean_risk DOUBLE, share_unique DOUBLE
);
CREATE TABLE releases (
    published_at_utc TIMESTAMP NOT NULL, folder TEXT PRIMARY KEY, extract TEXT NOT NULL, settings TEXT NOT NULL,
    candidate_sha256 TEXT NOT NULL, policy_sha256 TEXT NOT NULL, manifest_sha256 TEXT NOT NULL,
    start_utc TIMESTAMP NOT NULL, end_utc TIMESTAMP NOT NULL, overlap_reason TEXT, position INTEGER NOT NULL
);
CREATE TABLE charges (
    charged_at_utc TIMESTAMP NOT NULL, key TEXT PRIMARY KEY, folder TEXT NOT NULL,
    epsilon DOUBLE NOT NULL, delta DOUBLE NOT NULL, budget_epsilon DOUBLE NOT NULL, budget_delta DOUBLE NOT NULL,
    reason TEXT, position INTEGER NOT NULL
);
CREATE TABLE measurements (key TEXT PRIMARY KEY, noisy BLOB NOT NULL);
"""

# Each kind of event keeps its order, even where the clock was set back. The tables of version 1 become views.
_VERSION_2 = """
CREATE TABLE events (
    position INTEGER PRIMARY KEY, at_utc TIMESTAMP NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,
    body JSON NOT NULL, content BLOB
);
INSERT INTO events
WITH old AS (
    SELECT decided_at_utc AS at_utc, id AS n, 'verdict' AS kind, extract AS subject, verdict::JSON AS body,
        NULL::BLOB AS content FROM verdicts
    UNION ALL SELECT published_at_utc, position, 'release', folder, json_merge_patch(to_json(releases), json_object(
        'settings', settings::JSON, 'max_risk', (
            SELECT max((verdict ->> '$.gate.max_risk')::DOUBLE) FROM verdicts
            WHERE verdicts.candidate_sha256 = releases.candidate_sha256
        ))), NULL FROM releases
    UNION ALL SELECT charged_at_utc, position, 'charge', key, to_json(charges), NULL FROM charges
    UNION ALL SELECT charged_at_utc, position, 'measurement', key, '{}', noisy
        FROM measurements JOIN charges USING (key)
), timed AS (SELECT *, max(at_utc) OVER (PARTITION BY kind ORDER BY n) AS latest FROM old)
SELECT row_number() OVER (ORDER BY latest, kind, n), at_utc, kind, subject, body, content FROM timed;
DROP TABLE verdicts; DROP TABLE attacker_results; DROP TABLE releases; DROP TABLE charges; DROP TABLE measurements;

CREATE VIEW verdicts AS SELECT row_number() OVER (ORDER BY position) AS id, subject AS extract,
    (body ->> 'decided_at')::TIMESTAMP AS decided_at_utc,
    unnest(from_json(body, '{"passed": "BOOLEAN", "candidate_sha256": "TEXT", "policy_sha256": "TEXT"}')),
    body::TEXT AS verdict FROM events WHERE kind = 'verdict';
CREATE VIEW attacker_results AS SELECT * RENAME ("limit" AS threshold) FROM (
    SELECT verdicts.id AS verdict_id, key AS attacker, unnest(from_json(value, '{"passed": "BOOLEAN", "measure": "TEXT",
        "value": "DOUBLE", "limit": "DOUBLE", "smallest_crowd": "BIGINT", "max_risk": "DOUBLE", "mean_risk": "DOUBLE",
        "share_unique": "DOUBLE"}')) FROM verdicts, json_each(verdict, '$.attackers'));
CREATE VIEW releases AS SELECT min(at_utc) AS published_at_utc, subject AS folder,
    unnest(from_json(arg_max(body, position), '{"extract": "TEXT", "settings": "TEXT", "candidate_sha256": "TEXT",
        "policy_sha256": "TEXT", "manifest_sha256": "TEXT", "start_utc": "TIMESTAMP", "end_utc": "TIMESTAMP",
        "overlap_reason": "TEXT"}')),
    rank() OVER (ORDER BY min(events.position)) - 1 AS position
    FROM events WHERE kind IN ('release', 'amendment') GROUP BY subject;
CREATE VIEW charges AS SELECT at_utc AS charged_at_utc, subject AS key,
    unnest(from_json(body, '{"folder": "TEXT", "epsilon": "DOUBLE", "delta": "DOUBLE", "budget_epsilon": "DOUBLE",
        "budget_delta": "DOUBLE", "reason": "TEXT"}')),
    rank() OVER (ORDER BY events.position) - 1 AS position FROM events WHERE kind = 'charge';
CREATE VIEW measurements AS SELECT subject AS key, content AS noisy FROM events WHERE kind = 'measurement';
"""

# What people did. A program that does not know these events must not open the ledger, or it would ignore them.
_VERSION_3 = """
CREATE VIEW acts AS SELECT position, at_utc, kind,
    unnest(from_json(body, '{"by": "TEXT", "account": "TEXT", "reason": "TEXT", "extract": "TEXT", "folder": "TEXT",
        "replaces": "TEXT", "candidate_sha256": "TEXT", "policy_sha256": "TEXT"}'))
    FROM events WHERE kind IN ('dry_run', 'hold', 'approval', 'rejection', 'correction', 'withdrawal', 'erasure');
"""

# Step n takes a ledger from version n to the next. A new ledger takes them all, so never edit one: add another.
MIGRATIONS = (_VERSION_1, _VERSION_2, _VERSION_3)

"""The tables of the state database, in each format that was released."""

import contextlib
import sqlite3

# Each step leads from one format to the next. SQLite 3.34, as on RHEL 9, must understand them all.
_STEPS = (
    """
CREATE TABLE checkpoints (stream TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE journal (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, state TEXT NOT NULL, stream TEXT NOT NULL,
    time REAL NOT NULL, event TEXT NOT NULL, UNIQUE (id, state)
);
CREATE TABLE clips (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record BLOB NOT NULL);
CREATE TABLE baselines (
    stream TEXT NOT NULL, start INTEGER NOT NULL, record BLOB NOT NULL, PRIMARY KEY (stream, start)
);
""",
    # `deliveries` has, for each sink, the number in the journal of the last event that it is done with.
    """
CREATE TABLE deliveries (sink TEXT PRIMARY KEY, number INTEGER NOT NULL);
CREATE INDEX journal_by_stream ON journal (stream);
CREATE TABLE actions (
    number INTEGER PRIMARY KEY, stream TEXT NOT NULL, time REAL NOT NULL, action TEXT NOT NULL
);
CREATE TABLE controls (stream TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE trends (stream TEXT PRIMARY KEY, record BLOB NOT NULL);
""",
    # `sinks` has a digest of each one's receiver, and `facts` what is known of the daemon as a whole.
    """
CREATE TABLE sinks (sink TEXT PRIMARY KEY, digest TEXT NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
""",
    """
CREATE TABLE history (number INTEGER PRIMARY KEY, stream TEXT NOT NULL, record BLOB NOT NULL);
CREATE INDEX history_by_stream ON history (stream);
""",
    # No table changes: clips and baselines may hold times, and the history samples.
    "",
    # No table changes: findings may have an order and a part, and `trends` those of velocities.
    "",
)
FIRST_WITH_HISTORY = 4
FORMAT = len(_STEPS)


def format_of(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def migrate(connection: sqlite3.Connection, to: int = FORMAT) -> None:
    """Bring an empty or older database to format `to`, in one transaction."""
    if (version := format_of(connection)) < to:
        steps = "".join(_STEPS[max(0, version) : to])
        connection.executescript(f"BEGIN; {steps} PRAGMA user_version = {to}; COMMIT;")


def is_sound(connection: sqlite3.Connection) -> bool:
    """Whether SQLite finds no damage, and the tables are those of the database's format."""
    tables = "SELECT name, sql FROM sqlite_master ORDER BY name"
    with contextlib.closing(sqlite3.connect(":memory:")) as fresh:
        migrate(fresh, min(format_of(connection), FORMAT))
        expected = fresh.execute(tables).fetchall()
    verdict = connection.execute("PRAGMA integrity_check(1)").fetchone()[0]
    return bool(verdict == "ok" and connection.execute(tables).fetchall() == expected)

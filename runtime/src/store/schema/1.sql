-- Format 1. Spans of time (`expires`, `oldest`, `touched`, `rights_end`) are milliseconds on the
-- store's steady clock. A position is an offset and an id, with id 0 for none.

CREATE TABLE meta (
    last_id INTEGER NOT NULL,
    steady INTEGER NOT NULL,
    wall INTEGER NOT NULL
) STRICT;
INSERT INTO meta VALUES (0, 0, 0);

-- One row per commit, holding the changes that have not reached the tables below yet.
CREATE TABLE journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    changes BLOB NOT NULL
) STRICT;

CREATE TABLE channels (
    name TEXT PRIMARY KEY,
    head INTEGER NOT NULL,
    head_id INTEGER NOT NULL,
    floor INTEGER NOT NULL, -- the last message that retention removed
    floor_id INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    oldest INTEGER NOT NULL,
    touched INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Consecutive messages, from the one after `before` up to `last`.
CREATE TABLE runs (
    channel TEXT NOT NULL,
    last INTEGER NOT NULL,
    before INTEGER NOT NULL,
    before_id INTEGER NOT NULL,
    packed BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX runs_in_order ON runs (channel, last);

CREATE TABLE cursors (
    channel TEXT NOT NULL,
    user TEXT NOT NULL, -- empty for the HTTP API
    name TEXT NOT NULL,
    at INTEGER NOT NULL,
    at_id INTEGER NOT NULL,
    PRIMARY KEY (channel, user, name)
) STRICT, WITHOUT ROWID;

-- Idempotency keys, and content where a channel deduplicates it.
CREATE TABLE marks (
    id BLOB PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    at INTEGER NOT NULL,
    at_id INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX marks_by_expiry ON marks (expires);

CREATE TABLE sessions (
    id BLOB PRIMARY KEY,
    user TEXT NOT NULL,
    generation INTEGER NOT NULL,
    proof BLOB NOT NULL,
    previous_proof BLOB,
    attempt INTEGER,
    rights TEXT NOT NULL,
    rights_end INTEGER NOT NULL,
    last_seq INTEGER NOT NULL DEFAULT 0,
    refusals BLOB NOT NULL DEFAULT x'',
    revoked INTEGER NOT NULL DEFAULT 0,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX sessions_by_user ON sessions (user);
CREATE INDEX sessions_by_expiry ON sessions (expires);

CREATE TABLE spent_tokens (
    id BLOB PRIMARY KEY,
    issued INTEGER NOT NULL, -- `iat`
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX spent_tokens_by_expiry ON spent_tokens (expires);

CREATE TABLE revocations (
    id TEXT PRIMARY KEY, -- the user
    issued INTEGER NOT NULL, -- tokens with an `iat` up to this are refused
    serial INTEGER NOT NULL UNIQUE,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX revocations_by_expiry ON revocations (expires);

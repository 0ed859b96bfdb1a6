-- Format 1. Spans of time (`expires`, `oldest`, `touched`, `rights_end`) are milliseconds on the
-- store's steady clock. A position is an offset and an id, with id 0 for none.

CREATE TABLE meta (
    last_id INTEGER NOT NULL,
    steady INTEGER NOT NULL,
    wall INTEGER NOT NULL,
    edition INTEGER NOT NULL -- changes with each membership and each erasure
) STRICT;
INSERT INTO meta VALUES (0, 0, 0, 0);

-- One row, from when it is first asked for.
CREATE TABLE epoch (id INTEGER NOT NULL) STRICT;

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
CREATE INDEX cursors_by_user ON cursors (user);

CREATE TABLE members (
    channel TEXT NOT NULL,
    user TEXT NOT NULL,
    rights INTEGER NOT NULL, -- the sum of 1 to subscribe, 2 to publish and 4 to signal
    first INTEGER NOT NULL, -- the first offset that may be read
    PRIMARY KEY (channel, user)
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
    holder INTEGER NOT NULL, -- the run of the shard that has its connection, or 0
    since INTEGER NOT NULL, -- when it got or lost that connection
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX sessions_by_user ON sessions (user, holder, since);
CREATE INDEX sessions_by_expiry ON sessions (expires);

-- The bytes that a user has published in the period that ends at `expires`.
CREATE TABLE spending (
    id TEXT PRIMARY KEY, -- the user
    bytes INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX spending_by_expiry ON spending (expires);

-- How many sessions and cursors a user has. `REPLACE` on those tables would be counted wrongly.
CREATE TABLE holdings (
    user TEXT PRIMARY KEY,
    sessions INTEGER NOT NULL,
    cursors INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TRIGGER session_added AFTER INSERT ON sessions BEGIN
    INSERT INTO holdings VALUES (new.user, 1, 0) ON CONFLICT DO UPDATE SET sessions = sessions + 1;
END;
CREATE TRIGGER session_removed AFTER DELETE ON sessions BEGIN
    UPDATE holdings SET sessions = sessions - 1 WHERE user = old.user;
    DELETE FROM holdings WHERE user = old.user AND sessions + cursors = 0;
END;
CREATE TRIGGER cursor_added AFTER INSERT ON cursors WHEN new.user != '' BEGIN
    INSERT INTO holdings VALUES (new.user, 0, 1) ON CONFLICT DO UPDATE SET cursors = cursors + 1;
END;
CREATE TRIGGER cursor_removed AFTER DELETE ON cursors WHEN old.user != '' BEGIN
    UPDATE holdings SET cursors = cursors - 1 WHERE user = old.user;
    DELETE FROM holdings WHERE user = old.user AND sessions + cursors = 0;
END;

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

-- The newest `iat` that has been dropped from each of the two tables above, if any has.
CREATE TABLE forgotten (
    kind TEXT PRIMARY KEY,
    issued INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE webhooks (
    name TEXT PRIMARY KEY,
    patterns TEXT NOT NULL, -- those that the counts are for; empty once it is not configured
    messages INTEGER NOT NULL, -- after its cursors in `backlog`
    channels INTEGER NOT NULL -- its rows there
) STRICT, WITHOUT ROWID;

-- The webhooks' cursors that are behind their channels' heads.
CREATE TABLE backlog (
    webhook TEXT NOT NULL,
    channel TEXT NOT NULL,
    at INTEGER NOT NULL,
    at_id INTEGER NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0, -- requests that held the next message
    width INTEGER NOT NULL DEFAULT 0, -- the most messages for the next one
    due INTEGER NOT NULL DEFAULT 0, -- when that may be made, on the steady clock
    PRIMARY KEY (webhook, channel)
) STRICT, WITHOUT ROWID;
CREATE INDEX backlog_set_back ON backlog (webhook, failures, due) WHERE failures > 0;

-- A shard that has seats. `changes` counts what it has asked, or is -1 while its seats are removed.
CREATE TABLE leases (
    id INTEGER PRIMARY KEY,
    changes INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT;

-- A session in a room, or online. It is held under a `lease`, or lingers until it `expires`.
CREATE TABLE seats (
    channel TEXT NOT NULL, -- empty for being online
    user TEXT NOT NULL,
    session BLOB NOT NULL,
    lease INTEGER,
    expires INTEGER,
    PRIMARY KEY (channel, user, session)
) STRICT, WITHOUT ROWID;
CREATE INDEX seats_by_session ON seats (session);
CREATE INDEX seats_by_lease ON seats (lease) WHERE lease IS NOT NULL;
CREATE INDEX seats_by_expiry ON seats (expires) WHERE expires IS NOT NULL;

-- A room that is not empty.
CREATE TABLE rooms (
    channel TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    users INTEGER NOT NULL,
    sessions INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

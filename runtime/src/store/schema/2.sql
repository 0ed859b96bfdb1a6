-- Format 2, from format 1: quotas, memberships, webhooks and presence.

-- It changes with each membership and each erasure.
ALTER TABLE meta ADD edition INTEGER NOT NULL DEFAULT 0;

-- The run of the shard that has the session's connection, or 0; and when it got or lost that.
ALTER TABLE sessions ADD holder INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD since INTEGER NOT NULL DEFAULT 0;
DROP INDEX sessions_by_user;
CREATE INDEX sessions_by_user ON sessions (user, holder, since);

CREATE INDEX cursors_by_user ON cursors (user);
DROP INDEX marks_by_expiry;

-- One row, from when it is first asked for.
CREATE TABLE epoch (id INTEGER NOT NULL) STRICT;

CREATE TABLE members (
    channel TEXT NOT NULL,
    user TEXT NOT NULL,
    rights INTEGER NOT NULL, -- the sum of 1 to subscribe, 2 to publish and 4 to signal
    first INTEGER NOT NULL, -- the first offset that may be read
    PRIMARY KEY (channel, user)
) STRICT, WITHOUT ROWID;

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
INSERT INTO holdings SELECT user, sum(is_session), sum(NOT is_session) FROM (
    SELECT user, 1 AS is_session FROM sessions UNION ALL SELECT user, 0 FROM cursors WHERE user != ''
) GROUP BY user;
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

-- Format 3, from format 2: marks in sorted sheaves, and a journal with no counter to write.

-- A sorted set of marks. An id may be in several, and then the mark that expires last counts.
CREATE TABLE sheaves (
    id INTEGER PRIMARY KEY,
    marks INTEGER NOT NULL,
    due INTEGER NOT NULL -- the mean of its marks' expiries
) STRICT;
INSERT INTO sheaves SELECT 1, count(*), min(expires) FROM marks
WHERE expires > (SELECT steady FROM meta) HAVING count(*) > 0;

ALTER TABLE marks RENAME TO single_marks;
-- Consecutive marks of a sheaf, up to the one whose id is `last`. Each is its id (16 bytes), its
-- fingerprint (8), and then its offset, message id and expiry (8 each, big-endian).
CREATE TABLE marks (
    sheaf INTEGER NOT NULL,
    last BLOB NOT NULL,
    packed BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX marks_in_order ON marks (sheaf, last);
INSERT INTO marks SELECT 1, id, unhex(
    hex(id) || hex(substr(fingerprint, 1, 8)) || printf('%016x%016x%016x', at, at_id, expires)
) FROM single_marks WHERE expires > (SELECT steady FROM meta);
DROP TABLE single_marks;

ALTER TABLE journal RENAME TO counted_journal;
CREATE TABLE journal (id INTEGER PRIMARY KEY, changes BLOB NOT NULL) STRICT;
INSERT INTO journal SELECT * FROM counted_journal;
DROP TABLE counted_journal;

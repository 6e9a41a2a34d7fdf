-- What a mirror holds besides a vault's tables: the signed records that its memories are derived from.
-- Their signatures vouch for them, so they are outside the ledger.

CREATE TABLE IF NOT EXISTS hub_streams (
    writer TEXT NOT NULL,
    scope TEXT NOT NULL,
    seq INTEGER NOT NULL,
    hash TEXT NOT NULL,
    erasing INTEGER NOT NULL,  -- the last batch that erases something
    on_hub INTEGER NOT NULL,   -- of one's own: the last batch that the hub holds
    PRIMARY KEY (writer, scope)
) STRICT;

CREATE TABLE IF NOT EXISTS hub_batches (
    writer TEXT NOT NULL,
    scope TEXT NOT NULL,
    seq INTEGER NOT NULL,
    body TEXT NOT NULL,
    signature TEXT NOT NULL,
    PRIMARY KEY (writer, scope, seq)
) STRICT;

CREATE TABLE IF NOT EXISTS hub_rows (
    change INTEGER PRIMARY KEY AUTOINCREMENT,  -- a row that changes is numbered anew
    ref TEXT NOT NULL,                         -- id@writer
    writer TEXT NOT NULL,
    scope TEXT NOT NULL,
    type TEXT NOT NULL,
    batch INTEGER NOT NULL,
    state TEXT NOT NULL,
    payload TEXT,
    awaited TEXT,                              -- the signed digest of a row that the hub did not deliver
    UNIQUE (ref, scope)
) STRICT;
CREATE INDEX IF NOT EXISTS hub_rows_by_batch ON hub_rows (writer, scope, batch);
CREATE INDEX IF NOT EXISTS hub_documents ON hub_rows (type) WHERE type != 'memory';
CREATE INDEX IF NOT EXISTS hub_rejected ON hub_rows (state) WHERE awaited IS NOT NULL;

-- The memories that a ruling bears on.
CREATE TABLE IF NOT EXISTS hub_marks (ref TEXT PRIMARY KEY, mark TEXT NOT NULL, ruling TEXT NOT NULL) STRICT;

-- Cursors, pinned keys and confirmations, as JSON.
CREATE TABLE IF NOT EXISTS hub_state (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

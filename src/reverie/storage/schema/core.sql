-- Times are microseconds since 1970 in UTC. The global scope is ''.
-- Each row of records, versions, edges and notes has the seq of the ledger entry that wrote it.

CREATE TABLE vault (id TEXT NOT NULL) STRICT;
INSERT INTO vault VALUES ('v' || lower(hex(randomblob(16))));

CREATE TABLE ledger (
    seq INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,    -- a role, never a name
    part TEXT NOT NULL,     -- the table concerned, or ''
    subject TEXT NOT NULL,  -- an opaque id
    digest BLOB,            -- of the row that this entry wrote
    ends INTEGER,           -- the seq of the row that this entry removed
    hash BLOB NOT NULL
) STRICT;

-- The words: a message, or one wording of a memory.
CREATE TABLE records (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    tier TEXT NOT NULL,
    scope TEXT NOT NULL,
    time INTEGER NOT NULL,
    utc_offset INTEGER NOT NULL,  -- seconds
    ref TEXT,
    session TEXT,
    turn INTEGER,
    role TEXT,
    speaker TEXT,
    event TEXT,
    source TEXT,
    line INTEGER,
    text TEXT NOT NULL,
    cues TEXT NOT NULL,
    terms TEXT NOT NULL,
    names TEXT NOT NULL,
    tags TEXT NOT NULL,
    salt BLOB NOT NULL
) STRICT;
CREATE INDEX records_by_id ON records (id);
CREATE INDEX records_by_time ON records (time, ref);
CREATE INDEX records_by_session ON records (session, turn) WHERE session IS NOT NULL;
CREATE INDEX records_by_scope ON records (scope, tier);

-- A memory's validity window is that of its latest version; its wording at a time, the last one stated by then.
CREATE TABLE versions (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    version INTEGER NOT NULL,
    record INTEGER NOT NULL,
    scope TEXT NOT NULL,
    gist INTEGER NOT NULL,        -- equal for wordings that differ only in case, spacing or a final stop
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    origin TEXT NOT NULL,
    author TEXT NOT NULL,
    confidence INTEGER NOT NULL,  -- thousandths
    confirmed INTEGER NOT NULL,
    valid_from INTEGER NOT NULL,
    valid_to INTEGER,
    key TEXT,
    pinned TEXT,
    disputed INTEGER NOT NULL,
    votes INTEGER NOT NULL,
    detail TEXT NOT NULL,         -- JSON
    decision TEXT,
    recorded_at INTEGER NOT NULL,
    salt BLOB NOT NULL,
    latest INTEGER NOT NULL DEFAULT 1  -- follows from version, so it is outside the digest
) STRICT;
CREATE UNIQUE INDEX versions_by_id ON versions (id, version);
CREATE INDEX versions_by_record ON versions (record);
CREATE INDEX memories_by_status ON versions (status, scope, kind) WHERE latest;
CREATE INDEX memories_by_age ON versions (status, valid_from) WHERE latest;
CREATE INDEX memories_by_gist ON versions (gist);
CREATE INDEX memories_by_key ON versions (key, scope) WHERE latest AND key IS NOT NULL;
CREATE INDEX memories_by_pin ON versions (pinned) WHERE latest AND pinned IS NOT NULL;
CREATE INDEX memories_shadowing ON versions (scope) WHERE latest AND detail ->> 'shadows' NOTNULL;

CREATE VIEW wordings AS
SELECT v.*, r.text, r.cues, r.time AS observed_at, r.utc_offset, r.terms, r.names, r.tags
FROM versions v CROSS JOIN records r ON r.seq = v.record;
CREATE VIEW memories AS SELECT * FROM wordings WHERE latest;

-- A quote is not copied: it is the characters start..stop of the target.
CREATE TABLE edges (
    seq INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    relation TEXT NOT NULL,
    target TEXT,
    start INTEGER,
    stop INTEGER,
    reference TEXT,  -- something outside the vault; for awaits_quote, the words awaited
    salt BLOB NOT NULL
) STRICT;
CREATE INDEX edges_by_source ON edges (source);
CREATE INDEX edges_by_target ON edges (target) WHERE target IS NOT NULL;
CREATE INDEX edges_awaiting ON edges (relation) WHERE relation = 'awaits_quote';

-- All else that a vault keeps: conflicts, requests, decisions, dream runs, servings, cursors, receipts.
CREATE TABLE notes (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    type TEXT NOT NULL,
    key TEXT NOT NULL,
    state TEXT NOT NULL,
    scope TEXT NOT NULL,
    at INTEGER NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON
    salt BLOB NOT NULL
) STRICT;
CREATE INDEX notes_by_key ON notes (type, key, at);
CREATE INDEX notes_by_state ON notes (type, state, at);
CREATE INDEX notes_by_time ON notes (type, at);

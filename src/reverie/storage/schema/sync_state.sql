-- Positions, this machine's segments and what is known of the other machines, as JSON.
CREATE TABLE properties (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

-- The messages and notes that another machine stores under another id.
CREATE TABLE aliases (id TEXT PRIMARY KEY, local_id TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- The vault's records and content tombstones that a machine's replica has too.
CREATE TABLE peer_rows (machine TEXT, seq INTEGER, PRIMARY KEY (machine, seq)) STRICT, WITHOUT ROWID;

-- A link's revision counts its additions and removals, so it is odd while the link exists. The highest one wins.
CREATE TABLE links (
    source TEXT,
    relation TEXT,
    target TEXT,
    reference_hash TEXT,
    revision INTEGER NOT NULL,
    seq INTEGER NOT NULL,  -- the ledger position of the last change
    PRIMARY KEY (source, relation, target, reference_hash)
) STRICT, WITHOUT ROWID;
CREATE INDEX removed_links ON links (seq) WHERE revision % 2 = 0;

-- The link of each edge, since the ledger identifies a removed edge only by its seq.
CREATE TABLE link_rows (
    seq INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    relation TEXT NOT NULL,
    target TEXT NOT NULL,
    reference_hash TEXT NOT NULL
) STRICT;

-- A note's revision counts the changes of its state. The highest one wins.
CREATE TABLE note_revisions (id TEXT PRIMARY KEY, revision INTEGER NOT NULL) STRICT, WITHOUT ROWID;

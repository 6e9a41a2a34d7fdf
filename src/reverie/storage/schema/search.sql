-- Terms, names and tags never share a token, so the index needn't know a token's column or place.
CREATE VIRTUAL TABLE search USING fts5 (
    terms, names, tags, content = records, content_rowid = seq, tokenize = "ascii tokenchars '_'",
    detail = none, columnsize = 0
);
INSERT INTO search (search, rank) VALUES ('secure-delete', 1);

-- Vectors follow from the records, so they are outside the ledger.
CREATE TABLE vectors (
    record INTEGER PRIMARY KEY,
    embedding BLOB NOT NULL,  -- one int8 vector for each passage, end to end
    checksum INTEGER NOT NULL
) STRICT;
CREATE TRIGGER erase_vectors AFTER DELETE ON records BEGIN
    DELETE FROM vectors WHERE record = old.seq;
END;

-- The one model that made all vectors. Each tier is embedded in the order of seq, and up to the seq given here.
CREATE TABLE embedding (
    model TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    width INTEGER NOT NULL,
    memories INTEGER NOT NULL,
    messages INTEGER NOT NULL
) STRICT;

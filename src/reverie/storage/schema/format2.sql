CREATE INDEX records_by_conversation ON records (scope, session, time) WHERE session IS NOT NULL;

-- The index tokens with which a record was written, where a migration has replaced them. Its digest covers these.
CREATE TABLE original_tokens (
    record INTEGER PRIMARY KEY,
    terms TEXT,  -- each is NULL if the record still has it
    names TEXT,
    tags TEXT,
    checksum INTEGER NOT NULL  -- of the tokens that the record has now
) STRICT;
CREATE TRIGGER erase_original_tokens AFTER DELETE ON records BEGIN
    DELETE FROM original_tokens WHERE record = old.seq;
END;

-- Has a row while records up to last_seq may have the tokens of an earlier format.
CREATE TABLE pending_retokenization (last_seq INTEGER NOT NULL) STRICT;
INSERT INTO pending_retokenization SELECT seq FROM records ORDER BY seq DESC LIMIT 1;

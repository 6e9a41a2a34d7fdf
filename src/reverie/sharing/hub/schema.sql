-- The hub. Its owner is the administrator, whom no policy binds; every member, the steward too, has a role of its own.

CREATE SCHEMA reverie;

CREATE TABLE reverie.hub (id text NOT NULL, format integer NOT NULL);

CREATE TABLE reverie.members (
    name text PRIMARY KEY,
    role name NOT NULL UNIQUE,
    invited_at timestamptz NOT NULL DEFAULT now(),
    key text,   -- set once, on joining
    proof text  -- the key, signed with the invitation's
);

CREATE TABLE reverie.grants (
    role name NOT NULL REFERENCES reverie.members (role),
    member text NOT NULL,
    scope text NOT NULL,
    may_write boolean NOT NULL,
    PRIMARY KEY (role, scope)
);

-- A head moves in the transaction that adds its batches, so a reader needs no order between writers.
CREATE TABLE reverie.streams (
    writer text NOT NULL,
    scope text NOT NULL,
    seq integer NOT NULL,
    hash text NOT NULL,
    PRIMARY KEY (writer, scope)
);

CREATE TABLE reverie.batches (
    writer text NOT NULL,
    scope text NOT NULL,
    seq integer NOT NULL,
    body text NOT NULL,
    signature text NOT NULL,
    PRIMARY KEY (writer, scope, seq)
);

CREATE TABLE reverie.records (
    writer text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    payload text NOT NULL CHECK (octet_length(payload) <= 1000000),
    PRIMARY KEY (writer, scope, id)
);
-- Else ANALYZE copies sample payloads into pg_statistic, where no erasure reaches them.
ALTER TABLE reverie.records ALTER payload SET STATISTICS 0;

-- "reader has carried out the erasures in this stream, up to batch seq."
CREATE TABLE reverie.confirmations (
    reader text NOT NULL,
    writer text NOT NULL,
    scope text NOT NULL,
    seq integer NOT NULL,
    signature text NOT NULL,
    PRIMARY KEY (reader, writer, scope)
);

CREATE ROLE {members} NOLOGIN;
GRANT USAGE ON SCHEMA reverie TO {members};
GRANT SELECT ON ALL TABLES IN SCHEMA reverie TO {members};
GRANT UPDATE (key, proof) ON reverie.members TO {members};
GRANT INSERT ON reverie.batches TO {members};
GRANT INSERT, UPDATE ON reverie.streams, reverie.confirmations TO {members};
GRANT INSERT, UPDATE, DELETE ON reverie.records TO {members};

ALTER TABLE reverie.members ENABLE ROW LEVEL SECURITY;
ALTER TABLE reverie.grants ENABLE ROW LEVEL SECURITY;
ALTER TABLE reverie.streams ENABLE ROW LEVEL SECURITY;
ALTER TABLE reverie.batches ENABLE ROW LEVEL SECURITY;
ALTER TABLE reverie.records ENABLE ROW LEVEL SECURITY;
ALTER TABLE reverie.confirmations ENABLE ROW LEVEL SECURITY;

-- This policy also narrows each look at the grants below to the caller's own.
CREATE POLICY own ON reverie.grants FOR SELECT USING (role = current_user);

CREATE POLICY fellows ON reverie.members FOR SELECT USING (EXISTS (SELECT FROM reverie.grants));
CREATE POLICY joining ON reverie.members FOR UPDATE
    USING (role = current_user AND key IS NULL AND invited_at > now() - interval '7 days')
    WITH CHECK (role = current_user AND key IS NOT NULL AND proof IS NOT NULL);

CREATE POLICY reading ON reverie.streams FOR SELECT USING (scope IN (SELECT scope FROM reverie.grants));
CREATE POLICY reading ON reverie.batches FOR SELECT USING (scope IN (SELECT scope FROM reverie.grants));
CREATE POLICY reading ON reverie.records FOR SELECT USING (scope IN (SELECT scope FROM reverie.grants));
CREATE POLICY reading ON reverie.confirmations FOR SELECT
    USING ((writer, scope) IN (SELECT member, scope FROM reverie.grants));

CREATE POLICY writing ON reverie.streams
    USING ((writer, scope) IN (SELECT member, scope FROM reverie.grants WHERE may_write));
CREATE POLICY writing ON reverie.batches
    USING ((writer, scope) IN (SELECT member, scope FROM reverie.grants WHERE may_write));
CREATE POLICY writing ON reverie.records
    USING ((writer, scope) IN (SELECT member, scope FROM reverie.grants WHERE may_write));
CREATE POLICY writing ON reverie.confirmations
    USING ((reader, scope) IN (SELECT member, scope FROM reverie.grants));

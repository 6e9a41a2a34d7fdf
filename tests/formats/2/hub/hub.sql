CREATE ROLE reverie_286e03b981aa;
ALTER ROLE reverie_286e03b981aa WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB NOLOGIN NOREPLICATION NOBYPASSRLS;
CREATE ROLE reverie_286e03b981aa_ana;
ALTER ROLE reverie_286e03b981aa_ana WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB LOGIN NOREPLICATION NOBYPASSRLS PASSWORD 'SCRAM-SHA-256$4096:UZYrB/8vRin7qPz6WE5YzA==$QKQ+nmLzuPOvYvTi9+L9kpscA0Rysba/DfVj+3CtjzQ=:VZvS6WwybamJSmq3IWgH69CSyCFwT6abNeUCP/HRZ80=';
CREATE ROLE reverie_286e03b981aa_lead;
ALTER ROLE reverie_286e03b981aa_lead WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB LOGIN NOREPLICATION NOBYPASSRLS PASSWORD 'SCRAM-SHA-256$4096:YZJjisdGAMHZ543qTtZlvA==$75HX33Hxg/cz4BAjytk7anaa4GfPx9zuA7dp78ZdUAI=:uIGUgyBizfrLF+otVRt6HepIsu6W3mBk7ZbJyj+t7S4=';
GRANT reverie_286e03b981aa TO reverie_286e03b981aa_ana GRANTED BY postgres;
GRANT reverie_286e03b981aa TO reverie_286e03b981aa_lead GRANTED BY postgres;
SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA reverie;
ALTER SCHEMA reverie OWNER TO postgres;
CREATE TABLE reverie.batches (
    writer text NOT NULL,
    scope text NOT NULL,
    seq integer NOT NULL,
    body text NOT NULL,
    signature text NOT NULL
);
ALTER TABLE reverie.batches OWNER TO postgres;
CREATE TABLE reverie.confirmations (
    reader text NOT NULL,
    writer text NOT NULL,
    scope text NOT NULL,
    seq integer NOT NULL,
    signature text NOT NULL
);
ALTER TABLE reverie.confirmations OWNER TO postgres;
CREATE TABLE reverie.grants (
    role name NOT NULL,
    member text NOT NULL,
    scope text NOT NULL,
    may_write boolean NOT NULL
);
ALTER TABLE reverie.grants OWNER TO postgres;
CREATE TABLE reverie.hub (
    id text NOT NULL,
    format integer NOT NULL
);
ALTER TABLE reverie.hub OWNER TO postgres;
CREATE TABLE reverie.members (
    name text NOT NULL,
    role name NOT NULL,
    invited_at timestamp with time zone DEFAULT now() NOT NULL,
    key text,
    proof text
);
ALTER TABLE reverie.members OWNER TO postgres;
CREATE TABLE reverie.records (
    writer text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    payload text NOT NULL,
    CONSTRAINT records_payload_check CHECK ((octet_length(payload) <= 1000000))
);
ALTER TABLE ONLY reverie.records ALTER COLUMN payload SET STATISTICS 0;
ALTER TABLE reverie.records OWNER TO postgres;
CREATE TABLE reverie.streams (
    writer text NOT NULL,
    scope text NOT NULL,
    seq integer NOT NULL,
    hash text NOT NULL
);
ALTER TABLE reverie.streams OWNER TO postgres;
INSERT INTO reverie.batches VALUES ('lead', '*', 1, '{"hub":"286e03b981aa","writer":"lead","scope":"*","seq":1,"previous":"","model":0,"entries":{"model-1":"29b65001009533b4d35cbebea96a9cc71bf47d8c09b91dbcab7518acc5b8132f"}}', '3ac7501c096725e8b452c10cb5033f5081ac2116b33e5a794d0549b35ae9c5ed455ecb94b293ee4c95bae16ed25bb40b4380f1b5091d5a3cdd318e443e771205');
INSERT INTO reverie.batches VALUES ('lead', '*', 2, '{"hub":"286e03b981aa","writer":"lead","scope":"*","seq":2,"previous":"37d7202ec99eb615bc7a493e80c768a7f7ceccf31516ca1c54575be0b52d99e6","model":1,"entries":{"ana":"1f9d1caf733c114586bb7596c49a26ce27e5c165e4e51652e9a3d42c83c60dbc"}}', 'eeec563fa8bea36aebf25204fffce03d402c8b91f95f26f1c6f1a1bc5e2e665ad55a80a141bc5298a0d38532ecf9b4515cb7bbbe1d2db7ffd49b957f7068720e');
INSERT INTO reverie.batches VALUES ('lead', 'shop', 1, '{"hub":"286e03b981aa","writer":"lead","scope":"shop","seq":1,"previous":"","model":1,"entries":{"access":"92f3b56d1160b19296d22f52d9c4827744e6aa4590b9d272dfd84373c368e0a8"}}', '86c7335b83a0055fc7a8cfa4c2a45991bba5c4ddb89abfd83aad98b11675faeab6736adb2feaa35539625db2432fb4b1d0ce5433ec2a86d892b7e78946461103');
INSERT INTO reverie.batches VALUES ('ana', 'shop', 1, '{"hub":"286e03b981aa","writer":"ana","scope":"shop","seq":1,"previous":"","model":1,"entries":{"m520968829b72":"87794315035ee7eb60c4fc22781c8d1d9f521d9ee919a830dab0836a61e7fe77","m31f8a758fe84":"3bd9859e762a5aecdd84af96463a235f75609ec40e4449f06809ca3824fcb9b7","m6dd1a62054e2":"889b64c90e725a35deb1994e9c7381c2d38c00bcdb7ad980a4d14a98dcc3bd82"}}', '8da0618b3c8f88175daa0262defae923e45fbc19f6afedf4adf76d38f9585c9b52a67ca51598dbfb35a05412f612567f1ace023bf5a9b2be824ad8b939f87703');
INSERT INTO reverie.batches VALUES ('lead', 'shop', 2, '{"hub":"286e03b981aa","writer":"lead","scope":"shop","seq":2,"previous":"aba5396f62f8c04abec710ff5c0c2b83523278a58873c7d0c2ae9124f19ca894","model":1,"entries":{"md71eb671ceb8":"ab769c35b1b5d2d436a5568049ae5b5d3cae589c6913f0be7a2ddac65ee6beb9","me687d03a16a0":"e66ef2e41fef64a9213bfaeca26a6db9f990dee3f339e031623d340e34d16af6","m35d829c86a2b":"111543e5d599bf27088f6b862950b1bb27dc7460a9bb360add6ce5db4c0e8f71"}}', 'dd8561945ace5a13768ee8894bd69ecb43c61aea1a4275132541e43f6ab46570a5e5e3ee112d5ef0c080f3cfd1e16373b782d32c441ee0686a14c8fa24497601');
INSERT INTO reverie.batches VALUES ('lead', 'shop', 3, '{"hub":"286e03b981aa","writer":"lead","scope":"shop","seq":3,"previous":"b7d934b0dd86c9b2f14ce6fb396b4930bb8e4d4acff63b72ee9d1fc48699d14d","model":1,"entries":{"re52e01d3bf1e":"aef41b5969d98d6a1591f11ac4d2bde2461f8c310cffeda394d9d05c4e647347"}}', '3488e51415cda7de1b790765413495d9716fb96b5357d6de34dec3454b66de579d183cd1ec0d7da4e77ded45bece35913879ae9974a3b542985e2986b9fcc202');
INSERT INTO reverie.batches VALUES ('lead', 'shop', 4, '{"hub":"286e03b981aa","writer":"lead","scope":"shop","seq":4,"previous":"240c84c57a0025b8f0739dbb9dffe5306c9c9d04500d3af2fa4540dc5380c0ee","model":1,"entries":{"re52e01d3bf1e":"0bf491ed506a0da5c727a9aea04a5641cdce2036b942e7302228865602492260"}}', '856567b3a87d81df682adc2360d90bdcd06f646ec177a32418aa57da8b7827044d613e696ede53d904be6c0a7ef8b567d9977036ae9313c414b881882b8fa20d');
INSERT INTO reverie.batches VALUES ('ana', 'shop', 2, '{"hub":"286e03b981aa","writer":"ana","scope":"shop","seq":2,"previous":"53b67fd7aefd3094009c8cfd9037cb5dcaa020a55c17ceed43c4bf5e469a25b6","model":1,"entries":{"m6dd1a62054e2":"erased"}}', '39ea6afa0c8f13fee547d5c6e75f3bdf9706ce98562802392fedd9a8c055930a78c4f0b1dfd356e2802b9dd0dfbc01640515776ac829074dc7419d912251d900');
INSERT INTO reverie.grants VALUES ('reverie_286e03b981aa_lead', 'lead', '*', true);
INSERT INTO reverie.grants VALUES ('reverie_286e03b981aa_lead', 'lead', 'shop', true);
INSERT INTO reverie.grants VALUES ('reverie_286e03b981aa_ana', 'ana', '*', false);
INSERT INTO reverie.grants VALUES ('reverie_286e03b981aa_ana', 'ana', 'shop', true);
INSERT INTO reverie.hub VALUES ('286e03b981aa', 1);
INSERT INTO reverie.members VALUES ('lead', 'reverie_286e03b981aa_lead', '2027-01-08 11:37:28.383384+00', 'f03d83dfa653ace3b032767593c13c8d2fda27b1590b822d0df0624963baa43e', NULL);
INSERT INTO reverie.members VALUES ('ana', 'reverie_286e03b981aa_ana', '2027-01-08 11:37:29.098355+00', '3a6685cd56c573dca8e2712d643eec567606c06dc91a36f0eb08969a52eba76a', '7e92a534895a67734111956274fc22432b03587a4df4e2f699826cfd947e9fe61c8bf4c4a1a2cafb3908473df3a47b9d829c5b599335d86286e0d7f60d277e0f');
INSERT INTO reverie.records VALUES ('lead', '*', 'model-1', '{"toml":"version = 1\ntypes.service = \"Something that we deploy\"\nrelations.port = { subject = \"service\", object = \"number\", single = true }\n"}');
INSERT INTO reverie.records VALUES ('lead', '*', 'ana', '{"ticket":"aea693c4b7c4a7514480de89cd0aeedecedb96ef3ac7bec30269eaa4c046cbc1"}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 'access', '{"readers":["ana"],"writers":["ana"]}');
INSERT INTO reverie.records VALUES ('ana', 'shop', 'm520968829b72', '{"salt":"4d6ff875861ec1df0360a6dd328ece5b","text":"The port of Checkout is 7002","kind":"fact","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:29.520248Z","valid_from":"2027-01-08T11:37:29.520248Z","recorded_at":"2027-01-08T11:37:29.520248Z","key":"checkout port","fact":{"subject":"Checkout","relation":"port","value":"7002","model":1}}');
INSERT INTO reverie.records VALUES ('ana', 'shop', 'm31f8a758fe84', '{"salt":"a2347018c3ec008a73475f51efdd6539","text":"Résumés are filed in the Zanzibar bucket","kind":"fact","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:29.671667Z","valid_from":"2027-01-08T11:37:29.671667Z","recorded_at":"2027-01-08T11:37:29.671667Z"}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 'md71eb671ceb8', '{"salt":"9bb3c0e0a4f5f13dc51198084a464377","text":"The port of Checkout is 7001","kind":"fact","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:29.477768Z","valid_from":"2027-01-08T11:37:29.477768Z","recorded_at":"2027-01-08T11:37:29.477768Z","key":"checkout port","fact":{"subject":"Checkout","relation":"port","value":"7001","model":1}}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 'me687d03a16a0', '{"salt":"44325a5c386bf755dc18b5ae33f64500","text":"供應商的發票寄到上海分公司","kind":"fact","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:29.533925Z","valid_from":"2027-01-08T11:37:29.533925Z","recorded_at":"2027-01-08T11:37:29.533925Z"}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 'm35d829c86a2b', '{"salt":"e43b7665d97b5c59548d67132d4e9f46","text":"Tag each release","kind":"rule","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:29.663308Z","valid_from":"2027-01-08T11:37:29.663308Z","recorded_at":"2027-01-08T11:37:29.663308Z","cues":"publishing a package","detail":{"when":"publishing a package"}}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 're52e01d3bf1e', '{"salt":"989aecae357f173315a10df4c741e8be","sides":{"md71eb671ceb8@lead":"a7fd5e239507d4041e9809b73c654465","m520968829b72@ana":"0526649e19efc43a21615661814dd03c"},"conflict":"contradiction","model":1,"keep":"m520968829b72@ana","by":"steward","grounds":"It moved in May","at":"2027-01-08T11:37:30.840949Z"}');
INSERT INTO reverie.streams VALUES ('lead', '*', 2, '288211d21077dad01a7f4a296503994455998c3c6750ba68f9ebafb59157ceb5');
INSERT INTO reverie.streams VALUES ('lead', 'shop', 4, '3e76fc1eba3a0f97c51ef04a0bc8c90d84213f53fe0ec8f997d4df10c7d8743d');
INSERT INTO reverie.streams VALUES ('ana', 'shop', 2, 'c788df6591195ff2ca5886a6bab91e093bf79dff47ed14982523856b88827553');
ALTER TABLE ONLY reverie.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY (writer, scope, seq);
ALTER TABLE ONLY reverie.confirmations
    ADD CONSTRAINT confirmations_pkey PRIMARY KEY (reader, writer, scope);
ALTER TABLE ONLY reverie.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (role, scope);
ALTER TABLE ONLY reverie.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (name);
ALTER TABLE ONLY reverie.members
    ADD CONSTRAINT members_role_key UNIQUE (role);
ALTER TABLE ONLY reverie.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (writer, scope, id);
ALTER TABLE ONLY reverie.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (writer, scope);
ALTER TABLE ONLY reverie.grants
    ADD CONSTRAINT grants_role_fkey FOREIGN KEY (role) REFERENCES reverie.members(role);
ALTER TABLE reverie.batches ENABLE ROW LEVEL SECURITY;
ALTER TABLE reverie.confirmations ENABLE ROW LEVEL SECURITY;
CREATE POLICY fellows ON reverie.members FOR SELECT USING ((EXISTS ( SELECT
   FROM reverie.grants)));
ALTER TABLE reverie.grants ENABLE ROW LEVEL SECURITY;
CREATE POLICY joining ON reverie.members FOR UPDATE USING (((role = CURRENT_USER) AND (key IS NULL) AND (invited_at > (now() - '7 days'::interval)))) WITH CHECK (((role = CURRENT_USER) AND (key IS NOT NULL) AND (proof IS NOT NULL)));
ALTER TABLE reverie.members ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON reverie.grants FOR SELECT USING ((role = CURRENT_USER));
CREATE POLICY reading ON reverie.batches FOR SELECT USING ((scope IN ( SELECT grants.scope
   FROM reverie.grants)));
CREATE POLICY reading ON reverie.confirmations FOR SELECT USING (((writer, scope) IN ( SELECT grants.member,
    grants.scope
   FROM reverie.grants)));
CREATE POLICY reading ON reverie.records FOR SELECT USING ((scope IN ( SELECT grants.scope
   FROM reverie.grants)));
CREATE POLICY reading ON reverie.streams FOR SELECT USING ((scope IN ( SELECT grants.scope
   FROM reverie.grants)));
ALTER TABLE reverie.records ENABLE ROW LEVEL SECURITY;
ALTER TABLE reverie.streams ENABLE ROW LEVEL SECURITY;
CREATE POLICY writing ON reverie.batches USING (((writer, scope) IN ( SELECT grants.member,
    grants.scope
   FROM reverie.grants
  WHERE grants.may_write)));
CREATE POLICY writing ON reverie.confirmations USING (((reader, scope) IN ( SELECT grants.member,
    grants.scope
   FROM reverie.grants)));
CREATE POLICY writing ON reverie.records USING (((writer, scope) IN ( SELECT grants.member,
    grants.scope
   FROM reverie.grants
  WHERE grants.may_write)));
CREATE POLICY writing ON reverie.streams USING (((writer, scope) IN ( SELECT grants.member,
    grants.scope
   FROM reverie.grants
  WHERE grants.may_write)));
GRANT USAGE ON SCHEMA reverie TO reverie_286e03b981aa;
GRANT SELECT,INSERT ON TABLE reverie.batches TO reverie_286e03b981aa;
GRANT SELECT,INSERT,UPDATE ON TABLE reverie.confirmations TO reverie_286e03b981aa;
GRANT SELECT ON TABLE reverie.grants TO reverie_286e03b981aa;
GRANT SELECT ON TABLE reverie.hub TO reverie_286e03b981aa;
GRANT SELECT ON TABLE reverie.members TO reverie_286e03b981aa;
GRANT UPDATE(key) ON TABLE reverie.members TO reverie_286e03b981aa;
GRANT UPDATE(proof) ON TABLE reverie.members TO reverie_286e03b981aa;
GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE reverie.records TO reverie_286e03b981aa;
GRANT SELECT,INSERT,UPDATE ON TABLE reverie.streams TO reverie_286e03b981aa;

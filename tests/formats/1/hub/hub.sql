CREATE ROLE reverie_8791228253b8;
ALTER ROLE reverie_8791228253b8 WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB NOLOGIN NOREPLICATION NOBYPASSRLS;
CREATE ROLE reverie_8791228253b8_ana;
ALTER ROLE reverie_8791228253b8_ana WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB LOGIN NOREPLICATION NOBYPASSRLS PASSWORD 'SCRAM-SHA-256$4096:VUNxoKGH0y6evpZhNB8RLg==$iZ/Gg23g3UJul1C1Wgn8bApPojC/llV9Z/BSIfVHes0=:M0rEZJ/8Fy8ZWXQe/DXvZF3waGlW65K34EQcOGhZkWU=';
CREATE ROLE reverie_8791228253b8_lead;
ALTER ROLE reverie_8791228253b8_lead WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB LOGIN NOREPLICATION NOBYPASSRLS PASSWORD 'SCRAM-SHA-256$4096:+QdqTQgnxmHj7blkIVD+kg==$m9v5ynh/1bMPe76FXecZTphWphhPq3mTjIOEdqEVV7E=:5eybq4v8f/zCXAPNAPmdFiQ77oTqc0VQgsR+GafjZnM=';
GRANT reverie_8791228253b8 TO reverie_8791228253b8_ana GRANTED BY postgres;
GRANT reverie_8791228253b8 TO reverie_8791228253b8_lead GRANTED BY postgres;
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
INSERT INTO reverie.batches VALUES ('lead', '*', 1, '{"hub":"8791228253b8","writer":"lead","scope":"*","seq":1,"previous":"","model":0,"entries":{"model-1":"29b65001009533b4d35cbebea96a9cc71bf47d8c09b91dbcab7518acc5b8132f"}}', '022e810146e82f20bf64c42c9ec850be687d3f1bb54c2d173c8e8185227eb217a98d4e69a909ea7edcf8bec00bdbdd52cd17fabad6b7f27f5eca5c983bb46e07');
INSERT INTO reverie.batches VALUES ('lead', '*', 2, '{"hub":"8791228253b8","writer":"lead","scope":"*","seq":2,"previous":"4e76548eacac5521e5d9e68f7b668cb94d05c16ddeb063c9dd88b4176115927d","model":1,"entries":{"ana":"824f3ee4de66832980d615890ebe0afae35b84eaef5681db1374d8ddaa16829d"}}', 'c5f23ca16f0b3bea7edfcbf9622d8e6eae2dfd3bc0563bd4da7d3f6f4cbcd099c55a16188c7102509915aae1a205677227692796211e611ac1c9b12a36d32500');
INSERT INTO reverie.batches VALUES ('lead', 'shop', 1, '{"hub":"8791228253b8","writer":"lead","scope":"shop","seq":1,"previous":"","model":1,"entries":{"access":"92f3b56d1160b19296d22f52d9c4827744e6aa4590b9d272dfd84373c368e0a8"}}', '0e10670aeefbcac66fdccc5f7297717fb64010800867b5dabebe0843f9e40bcebef2deafae5a92c9bf47324ba8559d2e003fcc5bb1650ec37d7c544866198708');
INSERT INTO reverie.batches VALUES ('ana', 'shop', 1, '{"hub":"8791228253b8","writer":"ana","scope":"shop","seq":1,"previous":"","model":1,"entries":{"m9b0da7a9aa17":"657e2eb5353d27cd115e51e6da06fc03fb362d1261141145dbd1c4aed8c40086","m979248193650":"c5f74bbbc25e52c6e765a9d1c01adebe25299831e351a1a3871ec8241a5e1d09","maf2e368d75b4":"c3c3ae32d491b8f88d0c8024336aadc75e024e2f1f3e0846aad7c08e22a0f8c3"}}', 'a9a174ed3588854f7c40da6344b7f42de76c98cfae38aba00878957a80a59a9d2aaa58beb6e92f5b9c1024dd93b6115dc631da77cdfc210ebc351376f9d3e804');
INSERT INTO reverie.batches VALUES ('lead', 'shop', 2, '{"hub":"8791228253b8","writer":"lead","scope":"shop","seq":2,"previous":"bfcf5d1e657d61db9e1566c1781b2005166188dc82506493384ea08696b8a71a","model":1,"entries":{"md7b332e29f43":"cf1e6e6921ad97b26e11bd96a44af0e9075a6dd4fc055c8adc3d1f4fc9498b79","me2490ba3cd68":"83ed3e083973d29e40be1695d5d3a64032b40e7b96ee596ca5f0993ac8310e2b","m6a292e09acdb":"43b7b12c749ae444975c25d9c30be1aa8b47d6253435e381f43f7ea8b46c6186"}}', '1eff35b42544cd77da9b1be66a1f9ce7757eff141fee2409ecdf0c5c8ae6ba290a5360c3d80c023df570eab761f001de04695fd59da24ea8f44f9f627d485901');
INSERT INTO reverie.batches VALUES ('lead', 'shop', 3, '{"hub":"8791228253b8","writer":"lead","scope":"shop","seq":3,"previous":"db89e0c6b79d2a589368b387a78ce8457749a0922c3fe7aaaaa2bcc6649f9857","model":1,"entries":{"r6aab98f236b9":"8d32bc697b78b4ad01976776f04415cc5695199a77838e9b30668362c9a4c192"}}', '6bf1db7878bdd072110fa741a78c8a94c4147445fce651770276d6d05d642665fc388edecc5e676be737b9e512312ef2349fe987c8532e9c8ec15a115871c30d');
INSERT INTO reverie.batches VALUES ('lead', 'shop', 4, '{"hub":"8791228253b8","writer":"lead","scope":"shop","seq":4,"previous":"dd850299a4caaf2c687f251d03687e3af7d6fb39e2e427cc04cba327388769be","model":1,"entries":{"r6aab98f236b9":"efeb1e454e051ab44df4afb5fac479375700c0fed9679e303ba440ec2ca9eae2"}}', '8230e531da1e700ae235b52d5ab3b96a47e010b0210e262e2894c8614e7987dbcd6922c56507facb7c22b6e77faa6a0f38685140637e6a5b2b816718302c2c02');
INSERT INTO reverie.batches VALUES ('ana', 'shop', 2, '{"hub":"8791228253b8","writer":"ana","scope":"shop","seq":2,"previous":"6517fa98ff1f4fc32e0de9c81f11ad9318ef75462b6177b85908219eca2ce058","model":1,"entries":{"maf2e368d75b4":"erased"}}', '60d698bf1133ba82ad3ef11e26c6dd902d44959e27e0726e23caadccc250c4fc137ebb50ade787168f30ed58e28dddbbcbd24989d64ac5dc9f2581ebd7bfe106');
INSERT INTO reverie.grants VALUES ('reverie_8791228253b8_lead', 'lead', '*', true);
INSERT INTO reverie.grants VALUES ('reverie_8791228253b8_lead', 'lead', 'shop', true);
INSERT INTO reverie.grants VALUES ('reverie_8791228253b8_ana', 'ana', '*', false);
INSERT INTO reverie.grants VALUES ('reverie_8791228253b8_ana', 'ana', 'shop', true);
INSERT INTO reverie.hub VALUES ('8791228253b8', 1);
INSERT INTO reverie.members VALUES ('lead', 'reverie_8791228253b8_lead', '2027-01-08 11:37:18.653725+00', 'f8327fb1efd18d8458cafc4dc2bfd2e59976239a757e8fc27e932bc51bfa49d6', NULL);
INSERT INTO reverie.members VALUES ('ana', 'reverie_8791228253b8_ana', '2027-01-08 11:37:19.651039+00', 'e7aec3108ff7dfa6698a89698e5dfdc290631acc35089f14e07de2213490b5a8', '792f2caed4ec84888bd81e4971fbc4f91fc15b0d316957463d06c633e7e404da517d28fabc3b0d630a43d82bfb4183f6ed68388c84656a868bf402b4a591dc09');
INSERT INTO reverie.records VALUES ('lead', '*', 'model-1', '{"toml":"version = 1\ntypes.service = \"Something that we deploy\"\nrelations.port = { subject = \"service\", object = \"number\", single = true }\n"}');
INSERT INTO reverie.records VALUES ('lead', '*', 'ana', '{"ticket":"786dd51d1190deed46fea650a2c136bdf18da986329f30eefd54146bdb687e10"}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 'access', '{"readers":["ana"],"writers":["ana"]}');
INSERT INTO reverie.records VALUES ('ana', 'shop', 'm9b0da7a9aa17', '{"salt":"f528518d471a27ad838d907415e02e8e","text":"The port of Checkout is 7002","kind":"fact","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:20.204158Z","valid_from":"2027-01-08T11:37:20.204158Z","recorded_at":"2027-01-08T11:37:20.204158Z","key":"checkout port","fact":{"subject":"Checkout","relation":"port","value":"7002","model":1}}');
INSERT INTO reverie.records VALUES ('ana', 'shop', 'm979248193650', '{"salt":"9990e72e8ede91f0cdcfe884b43c2725","text":"Résumés are filed in the Zanzibar bucket","kind":"fact","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:20.461019Z","valid_from":"2027-01-08T11:37:20.461019Z","recorded_at":"2027-01-08T11:37:20.461019Z"}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 'md7b332e29f43', '{"salt":"b800a85ee985b4b9af4e0caeccfefdc4","text":"The port of Checkout is 7001","kind":"fact","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:20.162116Z","valid_from":"2027-01-08T11:37:20.162116Z","recorded_at":"2027-01-08T11:37:20.162116Z","key":"checkout port","fact":{"subject":"Checkout","relation":"port","value":"7001","model":1}}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 'me2490ba3cd68', '{"salt":"27bd42b65d2e162990852b98a57da0b2","text":"供應商的發票寄到上海分公司","kind":"fact","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:20.216702Z","valid_from":"2027-01-08T11:37:20.216702Z","recorded_at":"2027-01-08T11:37:20.216702Z"}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 'm6a292e09acdb', '{"salt":"25bc821172f2cf04e3c91bccdc2b5496","text":"Tag each release","kind":"rule","confirmed":true,"confidence":1.0,"observed_at":"2027-01-08T11:37:20.423885Z","valid_from":"2027-01-08T11:37:20.423885Z","recorded_at":"2027-01-08T11:37:20.423885Z","cues":"publishing a package release publish ship 发布 发版 tag 标签 dependency package library 依赖 第三方 依赖包 软件包 install 安装 装包 装上","detail":{"when":"publishing a package"}}');
INSERT INTO reverie.records VALUES ('lead', 'shop', 'r6aab98f236b9', '{"salt":"cdaf86df4cdc1fee76abc2662f89bb3d","sides":{"md7b332e29f43@lead":"2c73840a58f0c5d183b2db44f864044f","m9b0da7a9aa17@ana":"5d905c404a15448143d5faf7840da7a1"},"conflict":"contradiction","model":1,"keep":"m9b0da7a9aa17@ana","by":"steward","grounds":"It moved in May","at":"2027-01-08T11:37:22.228920Z"}');
INSERT INTO reverie.streams VALUES ('lead', '*', 2, '44a3f9fc8b38a2d1a5a144b05f7bfd5b4c2f867d1435dc454b87ddd423473ca5');
INSERT INTO reverie.streams VALUES ('lead', 'shop', 4, 'c0a5c5d9f513d67eb27ea92434b1cffef856a5fddfc975ea414b870f65fd78c4');
INSERT INTO reverie.streams VALUES ('ana', 'shop', 2, '0f7f451b1ed91c3a6ca13ba7ac3cb4616702c776eb23c928772701e7d69a145f');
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
GRANT USAGE ON SCHEMA reverie TO reverie_8791228253b8;
GRANT SELECT,INSERT ON TABLE reverie.batches TO reverie_8791228253b8;
GRANT SELECT,INSERT,UPDATE ON TABLE reverie.confirmations TO reverie_8791228253b8;
GRANT SELECT ON TABLE reverie.grants TO reverie_8791228253b8;
GRANT SELECT ON TABLE reverie.hub TO reverie_8791228253b8;
GRANT SELECT ON TABLE reverie.members TO reverie_8791228253b8;
GRANT UPDATE(key) ON TABLE reverie.members TO reverie_8791228253b8;
GRANT UPDATE(proof) ON TABLE reverie.members TO reverie_8791228253b8;
GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE reverie.records TO reverie_8791228253b8;
GRANT SELECT,INSERT,UPDATE ON TABLE reverie.streams TO reverie_8791228253b8;

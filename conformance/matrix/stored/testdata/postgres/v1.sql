--
-- PostgreSQL database dump
--


-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: outfuse_within_limits(record); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outfuse_within_limits(m record) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $$
DECLARE fault text := CASE
    WHEN m.lane <> 0 THEN 'lane must be 0'
    WHEN octet_length(m.topic) NOT BETWEEN 1 AND 255 THEN 'topic must be 1 to 255 bytes'
    WHEN octet_length(m.id) NOT BETWEEN 1 AND 255 THEN 'id must be 1 to 255 bytes'
    WHEN greatest(octet_length(m.message_key), octet_length(m.type), octet_length(m.content_type)) > 255
        THEN 'message_key, type and content_type must be at most 255 bytes'
    WHEN least(m.created_at, m.queued_at, m.deliver_at) < '1970-01-01Z' OR greatest(m.created_at, m.queued_at, m.deliver_at) >= '10000-01-01Z'
        THEN 'times must be from 1970 to 9999'
    WHEN json_typeof(m.headers) <> 'object' OR octet_length(m.headers::text) > 262144 THEN 'headers must be a JSON object of at most 256 KiB'
    WHEN octet_length(m.body) > 16777216 THEN 'body must be at most 16 MiB'
END; BEGIN IF fault IS NULL THEN RETURN true; END IF; RAISE check_violation USING MESSAGE = 'outbox message: ' || fault; END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: outfuse_epoch; Type: TABLE; Schema: public; Owner: -
--

CREATE UNLOGGED TABLE public.outfuse_epoch (
    one boolean DEFAULT true NOT NULL,
    token uuid DEFAULT gen_random_uuid() NOT NULL,
    CONSTRAINT outfuse_epoch_one_check CHECK (one)
);


--
-- Name: outfuse_inbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outfuse_inbox (
    expires timestamp with time zone NOT NULL,
    subscription text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: outfuse_messages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outfuse_messages (
    "position" bigint NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    queued_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    deliver_at timestamp with time zone,
    lane smallint DEFAULT 0 NOT NULL,
    validated boolean DEFAULT false NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    message_key text COLLATE pg_catalog."C",
    id text DEFAULT (gen_random_uuid())::text NOT NULL COLLATE pg_catalog."C",
    type text,
    content_type text,
    headers json,
    body bytea DEFAULT '\x'::bytea NOT NULL,
    CONSTRAINT within_limits CHECK ((validated OR public.outfuse_within_limits(outfuse_messages.*)))
)
WITH (vacuum_truncate='false');


--
-- Name: outfuse_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outfuse_migrations (
    version integer NOT NULL
);


--
-- Name: outfuse_positions; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.outfuse_messages ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.outfuse_positions
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: outfuse_records; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outfuse_records (
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    value bytea NOT NULL
);


--
-- Name: outfuse_shelf; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outfuse_shelf (
    shelf_id text NOT NULL COLLATE pg_catalog."C",
    version bigint DEFAULT 1 NOT NULL,
    subscription text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    shelved_at timestamp with time zone NOT NULL,
    due timestamp with time zone,
    attempts integer NOT NULL,
    reason text NOT NULL,
    last_error text NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    message_key text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    content_type text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    deliver_at timestamp with time zone,
    headers json,
    body bytea NOT NULL
);


--
-- Data for Name: outfuse_epoch; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outfuse_epoch (one, token) VALUES (true, 'dbebd93e-f2c6-4fee-95d8-b12b49e09dd4');


--
-- Data for Name: outfuse_inbox; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outfuse_inbox (expires, subscription, id) VALUES ('2999-12-31 23:04:58.987+00', 'billing', 'it''s "thé" 🫖 C:\new	100%_ <&>
 ;');


--
-- Data for Name: outfuse_messages; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (2, '2020-02-29 23:01:58.123+00', '2026-12-29 21:40:02.671323+00', NULL, 0, true, 'emails', 'k', 'behind', 'order.paid', 'application/json; charset=utf-8', '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a2022626568696e64222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (9, '2020-02-29 23:03:58.123+00', '2026-12-29 21:40:02.913282+00', NULL, 0, true, 'orders', 'customer-7', 'c-first', '', '', NULL, '\x000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff');
INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (10, '2020-02-29 23:02:58.123+00', '2026-12-29 21:40:02.913282+00', NULL, 0, true, 'orders', 'customer-7', 'b-second', '', '', NULL, '\x');
INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (11, '2020-02-29 23:01:58.123+00', '2026-12-29 21:40:02.913282+00', NULL, 0, true, 'orders', 'customer-7', 'a-third', 'order.paid', 'application/json; charset=utf-8', '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a2022612d7468697264222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (12, '2020-02-29 23:01:58.123+00', '2026-12-29 21:40:02.913282+00', NULL, 0, true, 'orders', '', 'no-key', 'order.paid', 'application/json; charset=utf-8', '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a20226e6f2d6b6579222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (13, '2020-02-29 23:04:58.123+00', '2026-12-29 21:40:02.913282+00', NULL, 0, true, 'orders', 'ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé!', 'ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé!', 'ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé!', 'ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé!', NULL, '\x6974277320227468c3a92220f09fab9620433a5c6e657709313030255f203c263e0d0ae280a83b');
INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (14, '2020-02-29 23:01:58.123+00', '2026-12-29 21:40:02.913282+00', '2999-12-31 23:01:58.987+00', 0, true, 'orders', 'later', 'unseen', 'order.paid', 'application/json; charset=utf-8', '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a2022756e7365656e222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (15, '2020-02-29 23:01:58.123+00', '2026-12-29 21:40:02.913282+00', NULL, 0, true, 'Orders ', 'it''s "thé" 🫖 C:\new	100%_ <&>
 ;', 'twin', 'order.paid', 'application/json; charset=utf-8', '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a20227477696e222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (16, '2026-12-29 21:40:02.914215+00', '2026-12-29 21:40:02.914215+00', NULL, 0, false, 'plain', NULL, 'inserted', NULL, NULL, NULL, '\x');
INSERT INTO public.outfuse_messages ("position", created_at, queued_at, deliver_at, lane, validated, topic, message_key, id, type, content_type, headers, body) OVERRIDING SYSTEM VALUE VALUES (1, '2020-02-29 23:01:58.123+00', '2026-12-29 21:40:02.671323+00', NULL, 0, true, 'emails', 'k', 'failing', 'order.paid', 'application/json; charset=utf-8', '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a20226661696c696e67222c202022746f74616c223a2031392e35307d00ff0d0a');


--
-- Data for Name: outfuse_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outfuse_migrations (version) VALUES (1);


--
-- Data for Name: outfuse_records; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outfuse_records (name, version, value) VALUES ('lease/holder/01a2c3be-f9f7-7982-86dd-79de24b92f26', 6470437422763574318, '\x7b226e616d65223a2263726173686564222c2274746c223a313030303030303030302c2262656174223a22323032362d31322d32395432313a34303a30322e3638313133383230365a227d');
INSERT INTO public.outfuse_records (name, version, value) VALUES ('trouble/0/emails', 3643601447184950652, '\x7b227375737065637473223a5b7b226b6579223a226b222c226964223a226661696c696e67222c22706f736974696f6e223a312c226661696c75726573223a332c22626c6f636b6564223a747275652c2273696e6365223a22323032362d31322d32395432313a34303a30322e3639343932373431325a222c2272657472795f6174223a22323032362d31322d32395432313a34303a30332e3035363434313931395a222c226c6173745f6572726f72223a2269742773205c227468c3a95c2220f09fab9620433a5c5c6e65775c74313030255f205c75303033635c75303032365c75303033655c725c6e5c75323032383b227d5d2c227772697474656e223a22323032362d31322d32395432313a34303a30322e3835363536373930375a227d');
INSERT INTO public.outfuse_records (name, version, value) VALUES ('lease/0/emails', 7910736656329474116, '\x7b22686f6c646572223a2230316132633362652d663966372d373938322d383664642d373964653234623932663236227d');
INSERT INTO public.outfuse_records (name, version, value) VALUES ('breaker/topic/orders', 8228642583241256507, '\x7b227374617465223a2268656c64222c2273696e6365223a22323032362d31322d32395432313a34303a30322e3930323133303637335a222c226368616e676564223a22323032362d31322d32395432313a34303a30322e3930323133303637335a222c226361757365223a2274686520636166c3a92773205c226d6f76655c22227d');
INSERT INTO public.outfuse_records (name, version, value) VALUES ('breaker/subscription/billing', 7869767493445378379, '\x7b227374617465223a2268656c64222c2273696e6365223a22323032362d31322d32395432313a34303a30322e3930353833353239385a222c226368616e676564223a22323032362d31322d32395432313a34303a30322e3930353833353239385a222c226361757365223a226175646974227d');
INSERT INTO public.outfuse_records (name, version, value) VALUES ('breaker/dependency/payments/eu', 4280769736757143973, '\x7b227374617465223a226f70656e222c2273696e6365223a22323032362d31322d32395432313a34303a30322e3930383734333038365a222c226368616e676564223a22323032362d31322d32395432313a34303a30322e3930383734333038365a222c227472697073223a312c226361757365223a226d61696e74656e616e6365227d');
INSERT INTO public.outfuse_records (name, version, value) VALUES ('transitions', 5852733880758292870, '\x5b7b226174223a22323032362d31322d32395432313a34303a30322e3930333337313431345a222c226b696e64223a22746f706963222c226e616d65223a226f7264657273222c2266726f6d223a22636c6f736564222c22746f223a2268656c64222c226361757365223a2274686520636166c3a92773205c226d6f76655c22222c226279223a227a6fc3ab227d2c7b226174223a22323032362d31322d32395432313a34303a30322e39303639393536315a222c226b696e64223a22737562736372697074696f6e222c226e616d65223a2262696c6c696e67222c2266726f6d223a22636c6f736564222c22746f223a2268656c64222c226361757365223a226175646974222c226279223a227a6fc3ab227d2c7b226174223a22323032362d31322d32395432313a34303a30322e39313030353937395a222c226b696e64223a22646570656e64656e6379222c226e616d65223a227061796d656e74732f6575222c2266726f6d223a22636c6f736564222c22746f223a226f70656e222c226361757365223a226d61696e74656e616e6365222c226279223a227a6fc3ab227d5d');
INSERT INTO public.outfuse_records (name, version, value) VALUES ('skip/billing', 3279019021245975672, '\x7b22696473223a5b22736b6970706564225d7d');


--
-- Data for Name: outfuse_shelf; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES ('01709334-0000-7000-8000-000000000001', 1, '', 'scheduled', '2020-02-29 23:10:58.123+00', '2999-12-31 23:02:58.987+00', 0, '', '', 'reminders', 'k', 'scheduled', 'order.paid', 'application/json; charset=utf-8', '2020-02-29 23:01:58.123+00', '2999-12-31 23:02:58.987+00', '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a20227363686564756c6564222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES ('01709334-0000-7000-8000-000000000002', 1, '', 'scheduled', '2020-02-29 23:10:58.123+00', '2020-02-29 23:20:58.123+00', 0, '', '', 'reminders', 'k', 'overdue', 'order.paid', 'application/json; charset=utf-8', '2020-02-29 23:01:58.123+00', '2020-02-29 23:20:58.123+00', '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a20226f766572647565222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES ('01709334-0000-7000-8000-000000000003', 1, '', 'dead', '2020-02-29 23:10:58.123+00', NULL, 20, 'exhausted', 'it''s "thé" 🫖 C:\new	100%_ <&>
 ;', 'orders', 'customer-7', 'dead', 'order.paid', 'application/json; charset=utf-8', '2020-02-29 23:01:58.123+00', NULL, '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a202264656164222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES ('01709334-0000-7000-8000-000000000004', 1, '', 'dispatched', '2020-02-29 23:10:58.123+00', '2999-12-31 23:03:58.987+00', 0, '', '', 'orders', 'customer-7', 'retained', 'order.paid', 'application/json; charset=utf-8', '2020-02-29 23:01:58.123+00', NULL, '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a202272657461696e6564222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES ('01709334-0000-7000-8000-000000000005', 1, '', 'dispatched', '2020-02-29 23:10:58.123+00', '2020-02-29 23:40:58.123+00', 0, '', '', 'orders', '', 'outlived', '', '', '2020-02-29 23:05:58.123+00', NULL, NULL, '\x');
INSERT INTO public.outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES ('01709334-0000-7000-8000-000000000006', 1, 'billing', 'dead', '2020-02-29 23:10:58.123+00', '2020-02-29 23:30:58.123+00', 1, 'failed', 'HTTP 500', 'invoices', 'a', 'retried', 'order.paid', 'application/json; charset=utf-8', '2020-02-29 23:01:58.123+00', NULL, '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a202272657472696564222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES ('01709334-0000-7000-8000-000000000007', 1, 'billing', 'dead', '2020-02-29 23:10:58.123+00', '2020-02-29 23:30:58.123+00', 1, 'failed', 'HTTP 500', 'invoices', 'b', 'skipped', 'order.paid', 'application/json; charset=utf-8', '2020-02-29 23:01:58.123+00', NULL, '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a2022736b6970706564222c202022746f74616c223a2031392e35307d00ff0d0a');
INSERT INTO public.outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES ('01709334-0000-7000-8000-000000000008', 2, 'billing', 'quarantined', '2020-02-29 23:10:58.123+00', NULL, 3, 'permanent', 'it''s "thé" 🫖 C:\new	100%_ <&>
 ;', 'invoices', 'c', 'quarantined', 'order.paid', 'application/json; charset=utf-8', '2020-02-29 23:01:58.123+00', NULL, '{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', '\x7b226964223a202271756172616e74696e6564222c202022746f74616c223a2031392e35307d00ff0d0a');


--
-- Name: outfuse_positions; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.outfuse_positions', 16, true);


--
-- Name: outfuse_epoch outfuse_epoch_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outfuse_epoch
    ADD CONSTRAINT outfuse_epoch_pkey PRIMARY KEY (one);


--
-- Name: outfuse_inbox outfuse_inbox_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outfuse_inbox
    ADD CONSTRAINT outfuse_inbox_pkey PRIMARY KEY (subscription, id);


--
-- Name: outfuse_messages outfuse_messages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outfuse_messages
    ADD CONSTRAINT outfuse_messages_pkey PRIMARY KEY (topic, lane, "position");


--
-- Name: outfuse_migrations outfuse_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outfuse_migrations
    ADD CONSTRAINT outfuse_migrations_pkey PRIMARY KEY (version);


--
-- Name: outfuse_records outfuse_records_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outfuse_records
    ADD CONSTRAINT outfuse_records_pkey PRIMARY KEY (name);


--
-- Name: outfuse_shelf outfuse_shelf_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outfuse_shelf
    ADD CONSTRAINT outfuse_shelf_pkey PRIMARY KEY (shelf_id);


--
-- Name: outfuse_inbox_by_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outfuse_inbox_by_expiry ON public.outfuse_inbox USING btree (expires);


--
-- Name: outfuse_shelf_by_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outfuse_shelf_by_due ON public.outfuse_shelf USING btree (state, due, shelf_id) WHERE (due IS NOT NULL);


--
-- Name: outfuse_shelf_by_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outfuse_shelf_by_state ON public.outfuse_shelf USING btree (state, shelf_id);


--
-- PostgreSQL database dump complete
--



create table idempotency_keys (
    owner         uuid not null,
    key           text collate "C" not null,
    -- SHA-256 of the request, which tells a repeat from a reuse.
    fingerprint   bytea not null,
    -- The reply. It is null only between the claim and the store.
    status        integer,
    content_type  text,
    location      text,
    body          bytea,
    -- Set for a provisional reply: until then, a repeat is told that the first request still runs.
    running_until timestamptz,
    created_at    timestamptz not null default now(),
    primary key (owner, key)
);

-- The monolith's old tables for the two slices. Their shape is not the services', as in any real migration.
create schema legacy;

create table legacy.podcast (
    id       uuid primary key,
    version  bigint not null default 1,
    user_id  uuid not null,
    name     text not null,
    about    text not null,
    fee      bigint, -- null for a free one
    added_at timestamptz not null default now(),
    state    text not null default 'live' check (state in ('live', 'removed'))
);
create index on legacy.podcast (added_at, id) where state = 'live';

create table legacy.podcast_item (
    id         uuid primary key,
    version    bigint not null default 1,
    podcast_id uuid not null,
    feed_guid  text not null,
    name       text not null,
    notes      text not null,
    access     text not null check (access in ('free', 'paid')),
    aired_at   timestamptz,
    length_ms  bigint,
    file       text,
    state      text not null default 'live' check (state in ('live', 'removed'))
);
create index on legacy.podcast_item (podcast_id, coalesce(aired_at, 'epoch'), id) where state = 'live';

create table legacy.artist_page (
    id       uuid primary key,
    version  bigint not null default 1,
    user_id  uuid not null,
    profile  jsonb not null, -- holds `name` and `bio`
    added_at timestamptz not null default now()
);
create index on legacy.artist_page (added_at, id);

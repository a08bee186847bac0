-- A copy of the monolith's users, fed by events.
create table users (
    id uuid primary key,
    email text not null,
    name text not null,
    version bigint not null
);

-- No table here refers to `users`: a user's first request can arrive before the event that announces them.
create table settings (
    user_id uuid primary key,
    email boolean not null
);

create table follows (
    kind text not null check (kind in ('shows', 'artists')),
    id uuid not null,
    user_id uuid not null,
    created_at timestamptz not null default now(),
    primary key (kind, id, user_id)
);

create index follows_by_user on follows (user_id, created_at, id);

create table notifications (
    id uuid primary key,
    user_id uuid not null,
    kind text not null,
    subject_id uuid not null,
    text text not null,
    read boolean not null default false,
    created_at timestamptz not null,
    -- Live streams find what is new by the transaction that wrote it.
    written_by xid8 not null default pg_current_xact_id()
);

create index notifications_by_user on notifications (user_id, created_at, id);
create index notifications_by_writer on notifications (written_by);

-- News that has yet to reach all the followers of a show or an artist.
create table fan_outs (
    id bigint generated always as identity primary key,
    followed_kind text not null,
    followed_id uuid not null,
    kind text not null,
    subject_id uuid not null,
    text text not null,
    created_at timestamptz not null,
    cause jsonb not null,
    -- The last follower who has been told.
    reached uuid,
    -- Fan-outs take turns, a page at a time.
    last_turn_at timestamptz not null default clock_timestamp()
);

create index fan_outs_by_turn on fan_outs (last_turn_at);

-- Mail that is still to be sent, or never will be. A row goes when the server has confirmed it.
create table mails (
    id uuid primary key references notifications on delete cascade,
    cause jsonb not null,
    -- Part of a large fan-out, so all other mail goes first.
    bulk boolean not null,
    tries integer not null default 0,
    -- Null once it has failed for good.
    send_at timestamptz default now(),
    last_error text
);

create index mails_to_send on mails (bulk, send_at) where send_at is not null;

-- Deletion is a flag and nothing cascades, so that a copy of these tables can take their rows in any order.
create table shows (
    id          uuid primary key,
    version     bigint not null default 1, -- counted by a trigger; see slice.rs
    author_id   uuid not null,
    title       text not null,
    description text not null,
    price       bigint not null, -- of a subscription; 0 for a free show
    created_at  timestamptz not null default now(),
    deleted     boolean not null default false
);
create index shows_newest on shows (created_at, id) where not deleted;

create table episodes (
    id               uuid primary key,
    version          bigint not null default 1,
    show_id          uuid not null,
    guid             text not null, -- names the episode in feeds, and never changes
    title            text not null,
    description      text not null,
    premium          boolean not null,
    published_at     timestamptz, -- null where an imported feed did not say
    duration_seconds integer,
    audio_url        text, -- a path if the audio is ours, so that the public address can change
    deleted          boolean not null default false
);
create index episodes_of_show on episodes (show_id, coalesce(published_at, 'epoch'), id) where not deleted;
create index episodes_newest on episodes (published_at) where not deleted;

-- For the sweeps that refund a deleted show's subscribers, and free deleted files.
create index shows_deleted on shows (id) where deleted;
create index episodes_deleted on episodes (id) where deleted and audio_url like '/%';

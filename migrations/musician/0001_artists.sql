-- No table refers to this one by a foreign key, so that a copy of it can take its rows in any order.
create table artists (
    id         uuid primary key,
    version    bigint not null default 1, -- counted by a trigger; see slice.rs
    owner_id   uuid not null, -- the user who edits the profile and gets the royalties
    name       text not null,
    bio        text not null,
    created_at timestamptz not null default now()
);
create index artists_newest on artists (created_at, id);

create table releases (
    id          uuid primary key,
    artist_id   uuid not null,
    title       text not null,
    price       bigint not null,
    copies      integer, -- null unless it is a limited edition
    copies_left integer check (copies_left between 0 and copies),
    created_at  timestamptz not null default now()
);
create index releases_newest on releases (created_at, id);
create index releases_of_artist on releases (artist_id, created_at, id);

create table tracks (
    id               uuid primary key,
    release_id       uuid not null references releases,
    position         integer not null,
    title            text not null,
    duration_seconds integer not null,
    unique (release_id, position)
);

create view releases_with_tracks as
select releases.*,
       (select name from artists where artists.id = artist_id) as artist_name,
       (select json_agg(json_build_object('id', id, 'title', title, 'duration_seconds', duration_seconds) order by position)
        from tracks where release_id = releases.id) as tracks
from releases;

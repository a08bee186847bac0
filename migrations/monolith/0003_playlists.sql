create schema playlists;

create table playlists.playlists (
    id         uuid primary key,
    owner_id   uuid not null,
    name       text not null,
    created_at timestamptz not null default now()
);
create index playlists_of_owner on playlists.playlists (owner_id, created_at, id);

create table playlists.entries (
    playlist_id uuid not null references playlists.playlists on delete cascade,
    track_id    uuid not null,
    added_at    timestamptz not null default now(),
    primary key (playlist_id, track_id)
);

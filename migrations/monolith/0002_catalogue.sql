create schema catalogue;

-- A copy of musician's tracks, fed by `release.published`.
create table catalogue.tracks (
    id               uuid primary key,
    title            text not null,
    duration_seconds integer not null,
    release_id       uuid not null,
    release_title    text not null,
    artist_id        uuid not null,
    artist_name      text not null,
    payee_id         uuid not null,
    published_at     timestamptz not null,
    search_terms     tsvector not null
);
create index tracks_newest on catalogue.tracks (published_at, id);
create index tracks_search on catalogue.tracks using gin (search_terms);

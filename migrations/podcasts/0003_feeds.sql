-- What podcast directories ask about a show. A show with no row has the defaults.
create table listings (
    show_id   uuid primary key,
    author    text,
    language  text not null,
    category  text not null,
    explicit  boolean not null,
    cover_url text -- from an imported feed; an uploaded cover comes first
);

-- How the source feed last described an imported episode. The next import knows the episode by this.
create table imported_episodes (
    episode_id   uuid primary key,
    show_id      uuid not null,
    source_guid  text not null, -- unlike `episodes.guid`, two episodes may share one
    source_url   text not null,
    content_type text not null,
    length       bigint not null -- 0 where the feed did not say
);
create index imported_episodes_of_show on imported_episodes (show_id);

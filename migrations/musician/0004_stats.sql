-- Each generation is a whole copy of the statistics, filled by a consumer of its own.
create table stats_generations (
    number     integer primary key generated always as identity,
    consumer   text not null unique,
    live_at    timestamptz, -- null while it is being filled
    retired_at timestamptz
);
create unique index one_rebuild_at_a_time on stats_generations ((true)) where live_at is null and retired_at is null;
insert into stats_generations (consumer, live_at) values ('musician-stats', now());

-- These rows are updated all the time. Room on each page lets an update leave the index alone.
create table stats_by_day (
    generation  integer,
    artist_id   uuid,
    day         date, -- in UTC
    plays       bigint not null default 0,
    copies_sold bigint not null default 0,
    primary key (generation, artist_id, day)
) with (fillfactor = 70);

create table stats_by_track (
    generation integer,
    artist_id  uuid,
    track_id   uuid,
    plays      bigint not null,
    primary key (generation, artist_id, track_id)
);
-- Each batch of plays pays for this, so that the page reads only the tracks that it shows.
create index stats_top_tracks on stats_by_track (generation, artist_id, plays desc, track_id);

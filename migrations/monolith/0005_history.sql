create schema history;

create table history.plays (
    user_id   uuid not null,
    played_at timestamptz not null,
    id        uuid not null, -- the event's
    track_id  uuid not null,
    primary key (user_id, played_at, id)
);

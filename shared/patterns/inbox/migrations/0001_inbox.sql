-- One row for each event that a consumer has met.
create table inbox (
    event_id text collate "C" not null,
    consumer text collate "C" not null,
    source text collate "C" not null,
    state text not null default 'done' check (state in ('done', 'parked', 'dead', 'discarded')),
    changed_at timestamptz not null default now(),

    -- The rest is null, and so takes no room, for an event that was handled at the first try.
    id uuid,
    topic text,
    partition integer,
    kafka_offset bigint,
    -- Later events with this key wait for this one. Null if none has to.
    key text collate "C",
    -- Its place among the events of its key. Offsets won't do: they start again if a topic is made anew.
    place bigint,
    -- Bytes, because a broken record need not be JSON, or even text.
    payload bytea,
    tries integer,
    reason text,
    -- Set on a parked event that is first in line. Those behind it have none.
    retry_at timestamptz,

    primary key (event_id, consumer, source)
);

-- The events that are not finished. Those with one key form a line, in the order of `place`.
create view inbox_lines as select * from inbox where state in ('parked', 'dead');

create sequence inbox_place owned by inbox.place;

create index inbox_by_key on inbox (consumer, topic, partition, key, place) where state in ('parked', 'dead');
create index inbox_retries on inbox (consumer, topic, partition, retry_at) where retry_at is not null;
create index inbox_dead on inbox (id) where state = 'dead';
create index inbox_by_age on inbox using brin (changed_at);

create view inbox_dead_letters as
select id, consumer, topic, partition, kafka_offset as "offset", source, event_id, key, payload, reason, tries,
       changed_at as failed_at,
       (select count(*) from inbox_lines as line
        where (line.consumer, line.topic, line.partition, line.key) = (dead.consumer, dead.topic, dead.partition, dead.key)
          and line.state = 'parked') as waiting
from inbox as dead
where state = 'dead';

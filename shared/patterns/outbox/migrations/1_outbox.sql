-- Events that are committed but not yet acknowledged by Kafka.
create table outbox (
    -- The relay counts on positions being handed out in rising order, so sessions must not cache any.
    position   bigint generated always as identity (cache 1) primary key,
    topic      text not null,
    key        text not null,
    -- The whole envelope, byte for byte as Kafka gets it.
    payload    text not null,
    created_at timestamptz not null default clock_timestamp()
) with (
    -- Every row dies young, so vacuum goes by their number and not by their share of the table.
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 10000
);

-- How far each consumer has read. It commits with the events' effects, so a restored database knows what it lacks.
create table inbox_positions (
    consumer text collate "C",
    topic text,
    partition integer,
    -- Kafka's id of the topic. One that is made again under the same name has a new id, and new offsets.
    topic_id uuid not null,
    -- Every record before this one is handled, parked, or of no concern to the consumer.
    next_offset bigint not null,

    primary key (consumer, topic, partition)
-- Each batch updates a row. Room on the page lets it leave the index alone.
) with (fillfactor = 20);

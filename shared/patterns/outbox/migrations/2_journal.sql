-- Every event that was published, for an outbox that keeps a journal. Unlike `outbox`, it does not go by what Kafka
-- has said, so it can show that an event was lost on its way.
create table outbox_journal (
    published_at timestamptz not null default now(),
    event_id     text not null,
    type         text not null,
    key          text not null
);

-- Rows are only appended, and read all at once. This index is for pruning, and costs a write next to nothing.
create index outbox_journal_by_age on outbox_journal using brin (published_at);

create table payment_intents (
    id             text primary key,
    amount         bigint not null,
    currency       text not null,
    payment_method text not null,
    -- `succeeded` if the card was charged, `requires_payment_method` if it was declined.
    status         text not null,
    metadata       jsonb not null,
    created_at     timestamptz not null default now()
);
create index payment_intents_by_metadata on payment_intents using gin (metadata jsonb_path_ops);

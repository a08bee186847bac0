-- The intent to charge a card, committed before the provider is called. Its id is the provider's key.
create table top_ups (
    id              uuid primary key,
    user_id         uuid not null,
    amount          bigint not null check (amount > 0),
    currency        text not null,
    payment_method  text not null,
    status          text not null default 'pending' check (status in ('pending', 'succeeded', 'declined')),
    reason          text, -- why it was declined
    provider_id     text, -- the provider's name for the payment, once it is paid
    -- The client's key and the request's cause, for whoever settles the top-up later.
    idempotency_key text not null,
    cause           jsonb not null,
    -- Set when repeating the call can tell us no more.
    look_up         boolean not null default false,
    next_try_at     timestamptz not null,
    created_at      timestamptz not null default now()
);
create index top_ups_due on top_ups (next_try_at) where status = 'pending';

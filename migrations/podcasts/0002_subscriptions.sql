create table subscriptions (
    id          uuid primary key,
    listener_id uuid not null,
    show_id     uuid not null,
    -- The title and the price as they were when the listener asked.
    show_title  text not null,
    price       bigint not null check (price > 0),
    status      text not null default 'pending'
                check (status in ('pending', 'active', 'declined', 'failed', 'refunded', 'expired')),
    created_at  timestamptz not null default now(),
    expires_at  timestamptz -- null until it has been active
);

-- Of two requests at once, one gets in, so the listener pays once.
create unique index subscriptions_open on subscriptions (show_id, listener_id) where status in ('pending', 'active');
create index subscriptions_of_listener on subscriptions (listener_id, created_at, id);

-- For the sweep.
create index subscriptions_pending on subscriptions (created_at) where status = 'pending';
create index subscriptions_active on subscriptions (expires_at) where status = 'active';

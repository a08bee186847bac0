-- The outcome of every charge, refusals too, under the id of its order or subscription.
create table charges (
    reference  uuid primary key,
    status     text not null check (status in ('taken', 'declined', 'refunded', 'cancelled')),
    -- These four are null in a cancelled charge: its undo came first, and knew only the reference.
    purpose    text check (purpose in ('order', 'subscription')),
    payer_id   uuid,
    payee_id   uuid,
    amount     bigint check (amount > 0),
    created_at timestamptz not null default now(),
    check (num_nulls(purpose, payer_id, payee_id, amount) = case status when 'cancelled' then 4 else 0 end)
);

create schema library;

-- One row for each order that has called, whatever the outcome, so that a repeat gets the same answer.
create table library.grants (
    order_id   uuid primary key,
    outcome    text not null check (outcome in ('granted', 'already_owned', 'cancelled')),
    user_id    uuid, -- null where the undo came first
    release_id uuid,
    created_at timestamptz not null default now()
);
create unique index one_copy_each on library.grants (user_id, release_id) where outcome = 'granted';
create index grants_of_user on library.grants (user_id, created_at, order_id) where outcome = 'granted';

-- An order's progress is in the table `sagas`, under the same id.
create table orders (
    id         uuid primary key,
    buyer_id   uuid not null,
    release_id uuid not null, -- a foreign key would make every order of a release lock that release's row
    price      bigint not null,
    status     text not null default 'pending' check (status in ('pending', 'completed', 'rejected')),
    reason     text,
    created_at timestamptz not null default now()
);
create index orders_of_buyer on orders (buyer_id, created_at, id);

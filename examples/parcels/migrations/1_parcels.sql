create table parcels (
    id          uuid primary key,
    customer_id uuid not null,
    grams       integer not null
);

create table bills (
    customer_id uuid primary key,
    cents       bigint not null
);

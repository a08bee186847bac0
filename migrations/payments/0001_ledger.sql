-- The event store, and the books. A movement is two entries whose amounts sum to zero.
create table entries (
    movement  uuid not null,
    kind      text not null check (kind in ('top_up', 'charge', 'refund', 'plays')),
    -- The top-up, order or subscription that moved the money. Plays have none.
    reference uuid,
    account   text not null check (account in ('wallet', 'royalties', 'house', 'provider')),
    owner     uuid check ((owner is null) = (account in ('house', 'provider'))),
    -- The entry's place in its wallet's stream. Other accounts are not versioned.
    version   bigint check ((version is null) = (account <> 'wallet')),
    amount    bigint not null check (amount <> 0),
    at        timestamptz not null,
    primary key (movement, account)
);

-- The version check: of two writers that read the same wallet, one appends.
create unique index entries_by_version on entries (owner, version) where version is not null;
create index entries_by_time on entries (owner, account, at, movement) where owner is not null;

create function refuse_change() returns trigger language plpgsql as $$
begin
    raise exception 'entries are append-only: correct one with a new movement';
end $$;

create trigger append_only before update or delete or truncate on entries
    for each statement execute function refuse_change();

-- Snapshots are a cache. Each is the sum of an account's entries up to `at`; deleting one changes no answer.
create table wallet_snapshots (
    owner   uuid not null,
    at      timestamptz not null,
    version bigint not null,
    balance bigint not null check (balance >= 0),
    primary key (owner, at)
);

create table royalty_snapshots (
    owner   uuid not null,
    at      timestamptz not null,
    balance bigint not null,
    primary key (owner, at)
);

-- One row for each royalty entry that the snapshots have not yet been checked against.
create table royalty_arrivals (
    owner uuid not null,
    at    timestamptz not null
);

create index royalty_arrivals_by_owner on royalty_arrivals (owner, at);

create function note_arrival() returns trigger language plpgsql as $$
begin
    insert into royalty_arrivals (owner, at) values (new.owner, new.at);
    return null;
end $$;

create trigger royalties_arrive after insert on entries
    for each row when (new.account = 'royalties') execute function note_arrival();

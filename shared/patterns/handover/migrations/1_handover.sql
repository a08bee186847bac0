-- What this side knows about each slice. The other side has a row of its own.
create table handover_slices (
    name text primary key,
    owned boolean not null,
    retired boolean not null default false,
    -- Where the backfill goes on from; null once it is done.
    backfill jsonb
);

-- The change feed: the records that the other side has yet to fetch.
create table handover_changes (
    slice text not null,
    seq bigint generated always as identity,
    kind text not null,
    id uuid not null,
    primary key (slice, seq)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- The coordinator's log. A row is written once, and whoever comes second obeys it.
create table handover_decisions (
    id uuid primary key,
    slice text not null,
    committed boolean not null,
    decided_at timestamptz not null default now()
);

create function handover_lock(slice text) returns bigint
language sql immutable return hashtextextended('handover ' || slice, 0);

-- Whether this side owns the slice, which then stays so until the transaction ends. Null during a hand-over.
create function handover_guard(slice text) returns boolean language plpgsql as $$
begin
    -- A snapshot older than the lock could show the owner from before a hand-over.
    if current_setting('transaction_isolation') <> 'read committed' then
        raise exception 'the write guard needs the isolation level read committed';
    end if;
    if not pg_try_advisory_xact_lock_shared(handover_lock(slice)) then
        return null;
    end if;
    return (select owned from handover_slices where name = slice);
end $$;

-- The owner counts a row's versions. The follower takes them as they come, but never goes back.
create function handover_version() returns trigger language plpgsql as $$
begin
    if (select owned from handover_slices where name = tg_argv[0]) then
        new.version := old.version + 1;
    elsif new.version < old.version then
        return null;
    end if;
    return new;
end $$;

-- Only the owner queues, so a change that was applied never echoes back.
create function handover_queue() returns trigger language plpgsql as $$
begin
    insert into handover_changes (slice, kind, id)
    select slice.name, tg_argv[1], written.id
    from handover_slices slice, written
    where slice.name = tg_argv[0] and slice.owned and not slice.retired;
    return null;
end $$;

create function handover_watch(watched regclass, slice text, kind text) returns void language plpgsql as $$
declare
    operation text;
begin
    -- Creating a trigger stops the table's writers, so only the first start does it.
    if exists (select from pg_trigger where tgrelid = watched and tgname = 'handover_version') then
        return;
    end if;
    execute format(
        'create or replace trigger handover_version before update on %s
         for each row execute function handover_version(%L)', watched, slice);
    foreach operation in array array['insert', 'update'] loop
        execute format(
            'create or replace trigger handover_%1$s after %1$s on %2$s referencing new table as written
             for each statement execute function handover_queue(%3$L, %4$L)', operation, watched, slice, kind);
    end loop;
end $$;

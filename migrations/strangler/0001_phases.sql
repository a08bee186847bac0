create table slices (
    name             text primary key,
    phase            text not null default 'service',
    percent          smallint not null default 0, -- the service's share of anonymous reads in phase `canary`
    changing_until   timestamptz not null default now(), -- until then, no replica trusts the phase it remembers
    starts_in_legacy boolean not null, -- a first start has yet to hand the slice to the monolith
    writes_held_ms   integer -- by the last hand-over
);

-- The shadow report. It is apart from `slices`, whose rows a hand-over locks.
create table shadow_reads (
    slice        text primary key,
    matches      bigint not null,
    mismatches   bigint not null,
    inconclusive bigint not null
);

create table shadow_differences (
    slice   text,
    route   text,
    field   text,
    count   bigint not null default 1,
    example text not null,
    primary key (slice, route, field)
);

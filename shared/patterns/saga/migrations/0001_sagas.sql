create table sagas (
    id uuid primary key,
    name text not null,
    data jsonb not null,
    cause jsonb not null,
    started_at timestamptz not null default now(),

    state text not null default 'running'
        check (state in ('running', 'undoing', 'stuck', 'completed', 'undone')),
    -- The step being run or undone. Null when only the outcome is left to commit.
    step text,
    -- The steps that have taken effect and are not yet being undone, oldest first.
    done text[] not null default '{}',
    -- Why the saga turned back. Null while it goes forward.
    reason text,
    -- The present step's deadline. It is set at the first claim, so that time in the queue does not count.
    deadline timestamptz,
    failures integer not null default 0,
    error text,
    history jsonb not null default '[]',

    -- The fence: each claim and each write raises it, and a write names the value that it expects.
    version bigint not null default 0,
    -- When any replica may claim it: the end of a lease, or of the pause before a retry. Null once it has ended.
    due_at timestamptz default now()
);

create index sagas_due on sagas (name, due_at) where due_at is not null;

-- Each module has a schema, and reads no other. No foreign key crosses from one to another.
create schema accounts;

create table accounts.users (
    id            uuid primary key,
    email         text not null unique, -- trimmed, in lower case
    name          text not null,
    role          text not null check (role in ('user', 'admin')),
    password_hash text not null,
    created_at    timestamptz not null default now()
);

create table accounts.sessions (
    id          uuid primary key,
    user_id     uuid not null references accounts.users,
    secret_hash bytea not null, -- of the one refresh token that is valid now
    rotated_at  timestamptz not null default now()
);
create index sessions_oldest on accounts.sessions (rotated_at);

-- A table that was never pruned may take longer to index than the pool's connections allow.
set local statement_timeout = 0;

-- When the reply was last stored. A key's age counts from its outcome, which may come days after its request.
alter table idempotency_keys add column stored_at timestamptz not null default now();
create index idempotency_keys_ended on idempotency_keys (stored_at) where running_until is null;

-- Musician's transactions for one order: place it, reserve, save before the grant, and conclude.
-- The claim is left out, because a busy orchestrator claims many sagas in one statement.
\set buyer random(1, :buyers)
begin;
insert into idempotency_keys (owner, key, fingerprint)
values (md5(:buyer::text)::uuid, gen_random_uuid(), sha256('')) on conflict do nothing
returning owner, key \gset
with placed as (
    insert into orders (id, buyer_id, release_id, price)
    select :key::uuid, :owner, id, price from releases where id = 'RELEASE' returning *)
select placed.id, title, owner_id
from placed join releases on releases.id = release_id join artists on artists.id = artist_id \gset
insert into sagas (id, name, step, data, cause)
values (:id, 'order', 'reserve', to_jsonb(repeat('x', 300)), to_jsonb(repeat('x', 150)));
update idempotency_keys set status = 202, content_type = 'application/json', body = repeat('x', 200)::bytea
where owner = :owner and key = :key;
commit;

begin;
update sagas
set version = version + 1, step = 'charge', done = '{reserve}', deadline = now(), due_at = now(),
    history = history || to_jsonb(repeat('x', 110))
where id = :id and version = 0;
\if :limited
with taken as (update releases set copies_left = copies_left - 1 where id = 'RELEASE' and copies_left > 0 returning id)
update orders set reserved = true where id = :id and exists (select from taken);
\endif
commit;

update sagas
set version = version + 1, step = 'grant', done = '{reserve,charge}', deadline = now(), due_at = now(),
    history = history || to_jsonb(repeat('x', 110))
where id = :id and version = 1;

begin;
update sagas
set version = version + 1, state = 'completed', step = null, done = '{reserve,charge,grant}', due_at = null,
    history = history || to_jsonb(repeat('x', 110))
where id = :id and version = 2;
update orders set status = 'completed', reason = null where id = :id;
with journal as (insert into outbox_journal (event_id, type, key) values (gen_random_uuid(), 'pymusic.order.completed.v1', :id))
insert into outbox (topic, key, payload) values ('pymusic.orders', :id, repeat('x', 600));
commit;

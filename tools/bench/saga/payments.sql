-- Payments' transaction for one order: record the charge, read the wallet, append both entries, publish.
\set buyer random(1, :buyers)
begin;
insert into charges (reference, status, purpose, payer_id, payee_id, amount)
values (gen_random_uuid(), 'taken', 'order', md5(:buyer::text)::uuid, md5('artist')::uuid, 100)
on conflict do nothing returning reference, payer_id, payee_id \gset
with snapshot as (select version, balance, at from wallet_snapshots where owner = :payer_id order by at desc limit 1),
     events as (
         select version, balance as amount from snapshot
         union all
         select version, amount from entries
         where owner = :payer_id and account = 'wallet' and at > coalesce((select at from snapshot), '-infinity'))
select coalesce(max(version), 0) + 1 as version, coalesce(sum(amount), 0) as balance from events \gset
with ours as (
    insert into entries (movement, kind, reference, account, owner, version, amount, at)
    values (gen_random_uuid(), 'charge', :reference, 'wallet', :payer_id, :version, -100, clock_timestamp())
    on conflict (owner, version) where version is not null do nothing returning *)
insert into entries (movement, kind, reference, account, owner, amount, at)
select movement, kind, reference, 'royalties', :payee_id, -amount, at from ours;
with journal as (insert into outbox_journal (event_id, type, key) values (gen_random_uuid(), 'pymusic.payment.taken.v1', :reference))
insert into outbox (topic, key, payload) values ('pymusic.payments', :reference, repeat('x', 550));
commit;

-- The library's transaction for one order.
\set buyer random(1, :buyers)
insert into library.grants (order_id, outcome, user_id, release_id)
values (gen_random_uuid(), 'granted', md5(:buyer::text)::uuid, gen_random_uuid()) on conflict do nothing;

-- The event goes to a twin of the outbox, so that the relay leaves it alone.
begin;
select handover_guard('podcasts');
select * from shows where id = CALLER and not deleted for no key update;
insert into episodes (id, show_id, guid, title, description, premium, published_at)
values (gen_random_uuid(), CALLER, gen_random_uuid(), 'Pilot', '', false, clock_timestamp()) returning *;
with journal as (insert into outbox_journal (event_id, type, key) values (gen_random_uuid(), 'pymusic.episode.published.v1', CALLER))
insert into bare_outbox (topic, key, payload) values ('pymusic.episodes', CALLER, repeat('x', 550));
commit;

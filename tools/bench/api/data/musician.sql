insert into artists (id, owner_id, name, bio, created_at)
select pg_temp.id(n), pg_temp.id(n), 'Artist ' || n, repeat('Their story. ', 20), pg_temp.at(n, :users / 10)
from generate_series(1, :users / 10) n;

insert into releases (id, artist_id, title, price, created_at)
select pg_temp.id(n), pg_temp.id(pg_temp.owner(n, :users / 10)), 'Release ' || n, 100, pg_temp.at(n, :users)
from generate_series(1, :users) n;

insert into tracks
select pg_temp.id(n), pg_temp.id((n + 9) / 10), n % 10, 'Track ' || n, 180 from generate_series(1, 10 * :users) n;

insert into orders (id, buyer_id, release_id, price, status, created_at)
select pg_temp.id(n), pg_temp.id(pg_temp.owner(n, :users)), pg_temp.id(n), 100, 'completed', pg_temp.at(n, :users)
from generate_series(1, :users) n;

insert into sagas (id, name, data, cause, state, due_at, history)
select id, 'purchase', '{}', '{}', 'completed', null,
       (select jsonb_agg(jsonb_build_object('step', step, 'action', 'run', 'outcome', 'done', 'failures', 0, 'at', now()))
        from unnest('{reserve,charge,grant}'::text[]) step)
from orders;

insert into stats_by_day
select 1, id, date '2025-01-01' + day, 10, 1 from artists, generate_series(1, 30) day;

insert into stats_by_track
select 1, pg_temp.id(pg_temp.owner((n + 9) / 10, :users / 10)), pg_temp.id(n), n % 19 + 1
from generate_series(1, 10 * :users) n;

insert into shows (id, author_id, title, description, price, created_at)
select pg_temp.id(n), pg_temp.id(n), 'Show ' || n, repeat('About it. ', 20), 100, pg_temp.at(n, :users / 10)
from generate_series(1, :users / 10) n;

insert into episodes (id, show_id, guid, title, description, premium, published_at, duration_seconds, audio_url)
select pg_temp.id(n), pg_temp.id(pg_temp.owner(n, :users / 10)), n, 'Episode ' || n, repeat('Its notes. ', 20), false,
       pg_temp.at(n, 10 * :users), 1800, 'https://audio.example/' || n
from generate_series(1, 10 * :users) n;

insert into subscriptions
select pg_temp.id(n), pg_temp.id(pg_temp.owner(n, :users)), pg_temp.id(n % (:users / 10) + 1), 'A show', 100, 'expired',
       pg_temp.at(n, :users), pg_temp.at(n, :users) + interval '30 days'
from generate_series(1, :users) n;

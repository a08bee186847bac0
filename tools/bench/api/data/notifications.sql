insert into users select pg_temp.id(n), n || '@example.test', 'User ' || n, 1 from generate_series(1, :users) n;

-- Nobody takes mail, whose speed is the mail server's.
insert into settings select pg_temp.id(n), false from generate_series(1, greatest(:users, :followers)) n;

insert into follows select 'shows', pg_temp.id(1), pg_temp.id(n) from generate_series(1, :followers) n;
insert into follows
select 'artists', pg_temp.id((n + place) % (:users / 10) + 1), pg_temp.id(n)
from generate_series(1, :users) n, generate_series(1, case n when 1 then 60 else 3 end) place;

insert into notifications (id, user_id, kind, subject_id, text, created_at)
select pg_temp.id(n), pg_temp.id(pg_temp.owner(n, :users)), 'episode', pg_temp.id(n), 'New episode: Episode ' || n,
       pg_temp.at(n, 10 * :users)
from generate_series(1, 10 * :users) n;

-- Everyone has topped up once.
insert into entries (movement, kind, reference, account, owner, version, amount, at)
select pg_temp.id(n), 'top_up', pg_temp.id(n), side.*, pg_temp.at(0, 1)
from generate_series(1, :users) n,
     lateral (values ('wallet', pg_temp.id(n), 1, 10000000), ('provider', null, null, -10000000)) side;

-- The first user has then paid themselves many times, which makes both their wallet and their royalties long.
insert into entries (movement, kind, reference, account, owner, version, amount, at)
select pg_temp.id(:users + n), 'charge', pg_temp.id(n), side.*, pg_temp.at(n, :users)
from generate_series(1, :users) n,
     lateral (values ('wallet', pg_temp.id(1), n + 1, -1), ('royalties', pg_temp.id(1), null, 1)) side;

insert into wallet_snapshots
select pg_temp.id(1), pg_temp.at(n, :users), n + 1, 10000000 - n from generate_series(15, :users, 16) n;
insert into royalty_snapshots
select pg_temp.id(1), pg_temp.at(n, :users), n from generate_series(16, :users, 16) n;

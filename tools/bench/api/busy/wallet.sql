with snapshot as (
    select version, balance, at from wallet_snapshots where owner = CALLER and at <= 'infinity' order by at desc limit 1)
select version, balance as amount, at from snapshot
union all
select version, amount, at from entries
where owner = CALLER and account = 'wallet' and at > coalesce((select at from snapshot), '-infinity') and at <= 'infinity'
order by at;
with snapshot as (
    select balance, at from royalty_snapshots
    where owner = CALLER and at <= 'infinity'
      and at < coalesce((select min(at) from royalty_arrivals where owner = CALLER), 'infinity')
    order by at desc limit 1)
select coalesce((select balance from snapshot), 0) + coalesce(sum(amount), 0)::bigint from entries
where owner = CALLER and account = 'royalties' and at > coalesce((select at from snapshot), '-infinity') and at <= 'infinity';

-- What the inbox and a set-based handler send for one batch, with the values made on the spot.
begin;
select set_config('idle_in_transaction_session_timeout', '5s', true), pg_advisory_xact_lock(:client_id);
insert into inbox (consumer, source, event_id)
select 'bench', '/bench', lpad(nextval('event_ids')::text, 36, '0')
from generate_series(1, 250) as number
where not exists (select from inbox_lines
                  where (consumer, topic, partition, key) = ('bench', 'bench', :client_id, number::text))
on conflict do nothing
returning source, event_id;
insert into effects (key, number) select number, number from generate_series(1, 250) as number;
update inbox_positions set next_offset = next_offset + 250
where (consumer, topic, partition) = ('bench', 'bench', :client_id);
commit;

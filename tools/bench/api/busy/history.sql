select id, track_id, played_at from history.plays
where user_id = CALLER and (played_at, id) < ('infinity', 'ffffffffffffffffffffffffffffffff')
order by played_at desc, id desc limit :rows;

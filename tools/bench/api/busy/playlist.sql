insert into playlists.playlists (id, owner_id, name) values (gen_random_uuid(), CALLER, 'Rain') returning *;

-- Everyone has the admin's password.
insert into accounts.users (id, email, name, role, password_hash)
select pg_temp.id(n), n || '@example.test', 'User ' || n, 'user', password_hash
from generate_series(1, :users) n, (select password_hash from accounts.users) admin;

-- 8,000 made-up words, and a few real ones that the searches ask for.
create temp table words as
with syllables as (select unnest(string_to_array('ka lo mi ne su ra ti vo be du fa go hi ju pe wa xo yi ze co', ' ')) s),
     made as (select row_number() over () - 1 as n, a.s || b.s || c.s as word from syllables a, syllables b, syllables c)
select n, word, array_to_tsvector(array(select substr(word, start) from generate_series(1, length(word)) start)) as terms
from (table made union all values (-1, 'night'), (-2, 'morning'), (-3, 'zephyr')) every_word;
analyze words;

-- Building the search index afterwards is several times faster.
drop index catalogue.tracks_search;
insert into catalogue.tracks
select pg_temp.id(track.n), first.word || ' ' || second.word, 180, pg_temp.id(release), album.word,
       pg_temp.id(artist), band.word, pg_temp.id(artist), pg_temp.at(release, :users),
       first.terms || second.terms || album.terms || band.terms
from (select n, (n + 9) / 10 as release, pg_temp.owner((n + 9) / 10, :users / 10) as artist
      from generate_series(1, 10 * :users) n) track
join words first on first.n = case when track.n <= 5 then -3 when track.n % 10 = 0 then -1
                                   when track.n % 10 = 1 then -2 else abs(hashint4(track.n) % 8000) end
join words second on second.n = abs(hashint4(-track.n) % 8000)
join words album on album.n = release % 8000
join words band on band.n = (artist + 4000) % 8000;
create index tracks_search on catalogue.tracks using gin (search_terms);

insert into playlists.playlists
select pg_temp.id(n), pg_temp.id(pg_temp.owner(n, :users)), 'Playlist ' || n, pg_temp.at(n, :users)
from generate_series(1, :users) n;
-- Fifty tracks in the first playlist, and five in each other.
insert into playlists.entries (playlist_id, track_id)
select pg_temp.id(n), pg_temp.id((n + place * 97) % (10 * :users) + 1)
from generate_series(1, :users) n, generate_series(1, case n when 1 then 50 else 5 end) place;

insert into library.grants
select pg_temp.id(n), 'granted', pg_temp.id(pg_temp.owner(n, :users)), pg_temp.id(n), pg_temp.at(n, :users)
from generate_series(1, :users) n;

-- Ninety plays for each user, and a tenth of all for the first.
insert into history.plays
select listener.id, play.at, play.id, play.id
from (select pg_temp.id(n) as id from generate_series(2, :users) n offset 0) listener,
     (select pg_temp.id(n) as id, pg_temp.at(n, 90) as at from generate_series(1, 90) n offset 0) play;
insert into history.plays
select pg_temp.id(1), pg_temp.at(n, 10 * :users), pg_temp.id(n), pg_temp.id(n) from generate_series(1, 10 * :users + 90) n;

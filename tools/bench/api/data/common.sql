-- What the other scripts share. In those, `:users` stands for the number of users.
-- Triggers and foreign keys are skipped, so that loading starts no work in the services.
set session_replication_role = replica;
set maintenance_work_mem = '256MB';

-- The nth row of every table has the same id.
create function pg_temp.id(n bigint) returns uuid immutable return lpad(n::text, 32, '0')::uuid;

-- A table's rows are spread over the year 2025, however many they are.
create function pg_temp.at(n bigint, total bigint) returns timestamptz stable
return to_timestamp(1735689600 + 31536000 * n::float8 / total);

-- The first user, show and artist each own a tenth of all rows. The others share the rest.
create function pg_temp.owner(n bigint, owners bigint) returns bigint immutable
return case when n % 10 = 1 then 1 else n / 10 % owners + 1 end;

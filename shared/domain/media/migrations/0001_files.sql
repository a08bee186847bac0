-- A row is written before its file and deleted after it, so a crash leaves no file that nobody knows of.
create table media_files (
    key              uuid primary key, -- the file's name in the store; its bytes never change
    owner_id         uuid unique,      -- the episode, show or track that has it now
    expires_at       timestamptz,      -- when a file with no owner is removed
    content_type     text,
    length           bigint,
    duration_seconds integer,
    check ((owner_id is null) <> (expires_at is null))
);
create index media_files_unowned on media_files (expires_at) where expires_at is not null;

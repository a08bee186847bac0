-- True for a dead letter that is a proper event, but which the release that tried it could not decode.
alter table inbox add column unreadable boolean;

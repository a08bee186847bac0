select episodes.* from episodes join shows on shows.id = show_id
where episodes.id = CALLER and not episodes.deleted and not shows.deleted;

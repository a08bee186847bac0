//! What a service has copied from another is what that one holds now.

use super::{Check, Rule, Side};

pub const COPIES: Check = Check {
    name: "copies",
    claim: "The catalogue and notifications' users match their sources",
    rules: &[
        Rule::Agree {
            on: "track",
            sides: [
                Side {
                    name: "musician",
                    service: "musician",
                    sql: "select tracks.id, format('%L (%s s) on %L (%s) by artist %s',
                                  tracks.title, duration_seconds, releases.title, release_id, artist_id)
                          from tracks join releases on releases.id = release_id",
                },
                Side {
                    name: "the catalogue",
                    service: "monolith",
                    sql: "select id, format('%L (%s s) on %L (%s) by artist %s',
                                  title, duration_seconds, release_title, release_id, artist_id)
                          from catalogue.tracks",
                },
            ],
        },
        // The artists' source is the side that owns their slice. This rule is for musician, and the next for the monolith.
        Rule::Agree {
            on: "artist",
            sides: [
                Side {
                    name: "musician",
                    service: "musician",
                    sql: "select id, format('%L with payee %s', name, owner_id) from artists
                          where id in (select artist_id from releases)
                            and (select owned from handover_slices where name = 'musician')",
                },
                Side {
                    name: "the catalogue",
                    service: "monolith",
                    sql: "select distinct artist_id, format('%L with payee %s', artist_name, payee_id)
                          from catalogue.tracks
                          where not (select owned from handover_slices where name = 'musician')",
                },
            ],
        },
        Rule::None {
            of: "artist",
            services: &["monolith"],
            sql:
                "select distinct artist_id, format('%L with payee %s, but the catalogue has %L with payee %s',
                                                    profile->>'name', user_id, artist_name, payee_id)
                  from catalogue.tracks left join legacy.artist_page on artist_page.id = artist_id
                  where (profile->>'name', user_id) is distinct from (artist_name, payee_id)
                    and (select owned from handover_slices where name = 'musician')",
        },
        Rule::Agree {
            on: "user",
            sides: [
                Side {
                    name: "the accounts",
                    service: "monolith",
                    sql: "select id, format('%L <%s>', name, email) from accounts.users",
                },
                Side {
                    name: "notifications",
                    service: "notifications",
                    sql: "select id, format('%L <%s>', name, email) from users",
                },
            ],
        },
    ],
};

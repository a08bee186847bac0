//! A play counts once in each of its three pipelines.

use super::{Check, Rule, Side};

/// Each pipeline is compared with the history, by the finest thing that it counts.
pub const PLAYS: Check = Check {
    name: "plays",
    claim: "History, statistics and royalties count the same plays",
    rules: &[
        Rule::Agree {
            on: "track",
            sides: [
                Side {
                    name: "the history",
                    service: "monolith",
                    sql: "select track_id, count(*) || ' plays' from history.plays group by 1",
                },
                Side {
                    name: "the statistics",
                    service: "musician",
                    sql: "select track_id, plays || ' plays'
                          from stats_by_track join stats_generations on number = generation
                          where live_at is not null and retired_at is null",
                },
            ],
        },
        Rule::Agree {
            on: "artist",
            sides: [
                Side {
                    name: "the history",
                    service: "monolith",
                    sql: "select artist_id, count(*) || ' plays'
                          from history.plays join catalogue.tracks on tracks.id = track_id group by 1",
                },
                Side {
                    name: "the daily statistics",
                    service: "musician",
                    sql: "select artist_id, sum(plays) || ' plays'
                          from stats_by_day join stats_generations on number = generation
                          where live_at is not null and retired_at is null group by 1 having sum(plays) <> 0",
                },
            ],
        },
        Rule::Agree {
            on: "payee",
            sides: [
                Side {
                    name: "the history",
                    service: "monolith",
                    sql: "select payee_id, count(*) || ' plays'
                          from history.plays join catalogue.tracks on tracks.id = track_id group by 1",
                },
                Side {
                    name: "the royalties",
                    service: "payments",
                    sql: "select owner, trim_scale(sum(plays)) || ' plays'
                          from (select owner, amount / 10.0 from entries where account = 'royalties' and kind = 'plays'
                                union all select owner, plays from unpaid_plays) as paid_or_not (owner, plays)
                          group by 1",
                },
            ],
        },
    ],
};

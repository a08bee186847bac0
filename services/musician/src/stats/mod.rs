//! An artist's statistics: a read model, written only by events and shaped for the one page that reads it.

pub mod consumers;
mod projection;
pub mod rebuild;

use axum::extract::State;
use chrono::NaiveDate;
use runtime::{Error, Json, Path, Result};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

/// The lists are cut here, so that the reply stays small. The totals count everything.
const MAX_DAYS: i64 = 366;
const MAX_TRACKS: i64 = 200;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_stats))
}

#[derive(Serialize, FromRow, ToSchema)]
struct Stats {
    #[schema(example = 1200)]
    plays: i64,
    #[schema(example = 35)]
    copies_sold: i64,
    /// The last 366 days (UTC) that had a play or a sale, newest first.
    #[sqlx(json)]
    by_day: Vec<DayStats>,
    /// The 200 tracks with the most plays.
    #[sqlx(json)]
    by_track: Vec<TrackStats>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct DayStats {
    day: NaiveDate,
    plays: i64,
    copies_sold: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct TrackStats {
    track_id: Uuid,
    title: String,
    plays: i64,
}

/// Read an artist's plays and sales. They follow the events by a moment.
#[utoipa::path(get, path = "/artists/{id}/stats", security(()), responses((status = 200, body = Stats)))]
async fn get_stats(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Stats>> {
    // One statement, so that all the numbers come from one generation, even during a swap.
    let stats = sqlx::query_as(
        "with live as (select max(number) as number from stats_generations where live_at is not null),
              days as (select day, plays, copies_sold from stats_by_day
                       where generation = (select number from live) and artist_id = $1),
              top as (select track_id, plays from stats_by_track
                      where generation = (select number from live) and artist_id = $1
                      order by plays desc, track_id limit $3)
         select (select coalesce(sum(plays), 0)::bigint from days) as plays,
                (select coalesce(sum(copies_sold), 0)::bigint from days) as copies_sold,
                to_json(array(select to_json(days) from days order by day desc limit $2)) as by_day,
                to_json(array(select json_build_object('track_id', track_id, 'title', title, 'plays', plays)
                              from top join tracks on tracks.id = track_id order by plays desc, track_id)) as by_track
         from artists where id = $1",
    );
    let stats = stats.bind(id).bind(MAX_DAYS).bind(MAX_TRACKS).fetch_optional(&app.db).await?;
    stats.map(Json).ok_or(Error::NotFound("artist"))
}

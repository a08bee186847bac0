//! What each user has played: one of three consumers that read the plays side by side.

use axum::extract::State;
use chrono::{DateTime, Utc};
use contracts::events::TrackPlayed;
use events::Envelope;
use inbox::Tx;
use runtime::{Json, List, Page, Result, User};
use serde::Serialize;
use sqlx::FromRow;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(history))
}

#[derive(Serialize, FromRow, ToSchema)]
struct Play {
    id: Uuid,
    track_id: Uuid,
    played_at: DateTime<Utc>,
}

/// One statement for the whole batch, from which the inbox has removed the repeats.
pub async fn tracks_played(tx: &mut Tx, _: &App, plays: &[Envelope<TrackPlayed>]) -> anyhow::Result<()> {
    sqlx::query(
        "insert into history.plays (id, user_id, track_id, played_at)
         select * from unnest($1::text[]::uuid[], $2::uuid[], $3::uuid[], $4::timestamptz[])",
    )
    .bind(plays.iter().map(|play| play.id.as_str()).collect::<Vec<_>>())
    .bind(plays.iter().map(|play| play.data.user_id).collect::<Vec<_>>())
    .bind(plays.iter().map(|play| play.data.track_id).collect::<Vec<_>>())
    .bind(plays.iter().map(|play| play.time).collect::<Vec<_>>())
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// List what you have played. A new play shows a moment after it was accepted.
#[utoipa::path(get, path = "/history", params(Page), responses((status = 200, body = List<Play>)))]
async fn history(State(app): State<App>, user: User, page: Page) -> Result<Json<List<Play>>> {
    let plays = sqlx::query_as(
        "select id, track_id, played_at from history.plays where user_id = $1 and (played_at, id) < ($2, $3)
         order by played_at desc, id desc limit $4",
    )
    .bind(user.id);
    Ok(Json(page.fetch(&app.db, plays, |play: &Play| (play.played_at, play.id)).await?))
}

//! Tells all the followers of a show or an artist, a page at a time.
//!
//! The event's handler only notes what is to be told. Fan-outs then take turns, so a show with
//! 100,000 followers holds up neither its Kafka partition nor any other show.

use anyhow::Result;
use runtime::Tx;
use sqlx::types::Json;
use sqlx::{FromRow, PgPool};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;
use worker::Found;

use crate::follows::Followed;
use crate::mail::Priority;
use crate::notifications::{self, Notice};
use crate::{App, queue_worker};

/// How many followers are told in one transaction. It takes tens of milliseconds, and other shows' fan-outs wait for
/// it.
const PAGE: usize = 1000;

#[derive(FromRow)]
struct FanOut {
    id: i64,
    followed_kind: Followed,
    followed_id: Uuid,
    reached: Option<Uuid>,
    #[sqlx(flatten)]
    notice: Notice,
}

pub async fn start(tx: &mut Tx, app: &App, kind: Followed, id: Uuid, notice: &Notice) -> Result<()> {
    let started = sqlx::query(
        "insert into fan_outs (followed_kind, followed_id, kind, subject_id, text, created_at, cause)
         select $1, $2, $3, $4, $5, $6, $7 where exists (select from follows where (kind, id) = ($1, $2))",
    )
    .bind(kind)
    .bind(id)
    .bind(notice.kind)
    .bind(notice.subject_id)
    .bind(&notice.text)
    .bind(notice.created_at)
    .bind(Json(&notice.cause))
    .execute(&mut **tx)
    .await?;
    if started.rows_affected() > 0 {
        app.new_fan_out.wake();
    }
    Ok(())
}

pub async fn run(app: App, stop: CancellationToken) {
    queue_worker("fan-out", &app.new_fan_out).run(stop, || next_page(&app)).await;
}

/// A page and the note of how far it got commit together, so a crash neither skips nor repeats anyone.
async fn next_page(app: &App) -> Result<Found> {
    let mut tx = app.db.begin().await?;
    let next = sqlx::query_as("select * from fan_outs order by last_turn_at limit 1 for update skip locked");
    let Some(fan_out): Option<FanOut> = next.fetch_optional(&mut *tx).await? else {
        return Ok(Found::Nothing);
    };

    let followers: Vec<Uuid> = sqlx::query_scalar(
        "select user_id from follows where (kind, id) = ($1, $2) and user_id > $3 order by user_id limit $4",
    )
    .bind(fan_out.followed_kind)
    .bind(fan_out.followed_id)
    .bind(fan_out.reached.unwrap_or(Uuid::nil()))
    .bind(PAGE as i64)
    .fetch_all(&mut *tx)
    .await?;
    let has_more = followers.len() == PAGE;
    let priority = if has_more || fan_out.reached.is_some() { Priority::Bulk } else { Priority::Normal };
    notifications::create(&mut tx, app, &followers, &fan_out.notice, priority).await?;

    let progress = if has_more {
        sqlx::query("update fan_outs set reached = $2, last_turn_at = clock_timestamp() where id = $1")
            .bind(fan_out.id)
            .bind(followers.last())
    } else {
        sqlx::query("delete from fan_outs where id = $1").bind(fan_out.id)
    };
    progress.execute(&mut *tx).await?;
    tx.commit().await?;
    Ok(Found::More)
}

pub async fn gauges(db: PgPool) -> Result<Vec<(&'static str, f64)>> {
    let pending: i64 = sqlx::query_scalar("select count(*) from fan_outs").fetch_one(&db).await?;
    Ok(vec![("fan_outs_unfinished", pending as f64)])
}

//! The old routes for shows.

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use contracts::{Description, Price, Title};
use idempotency::{Claimed, Reply};
use runtime::{Error, Json, List, OptionalKey, Page, Path, Result, Tx, User};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, FromRow, PgExecutor};
use uuid::Uuid;

use super::Old;

pub const AS_SHOW: &str = "id, version, user_id as author_id, name as title, about as description,
                           coalesce(fee, 0) as price, added_at as created_at, state = 'removed' as deleted";

#[derive(Serialize, FromRow)]
pub struct Show {
    id: Uuid,
    author_id: Uuid,
    title: String,
    description: String,
    price: i64,
    created_at: DateTime<Utc>,
}

/// A new show needs its title, and a change does not.
#[derive(Serialize, Deserialize)]
pub struct Form<T> {
    title: T,
    description: Option<Description>,
    price: Option<Price>,
}

pub async fn add(
    State(old): State<Old>,
    user: User,
    key: OptionalKey,
    Json(form): Json<Form<Title>>,
) -> Result<Reply> {
    let request = ("POST /shows", &form);
    let mut tx = match key.begin(old.slice.begin().await?, &request).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let id = key.new_id(&request)?;
    let sql = format!(
        "insert into legacy.podcast (id, user_id, name, about, fee)
         values ($1, $2, $3, coalesce($4, ''), nullif($5, 0)) on conflict (id) do nothing returning {AS_SHOW}"
    );
    let query = sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(user.id).bind(form.title);
    let show = match query.bind(form.description).bind(form.price).fetch_optional(&mut **tx).await? {
        Some(show) => show,
        // The id is taken, so this request is a repeat. The new service answered the first, before a hand-over.
        None => find(&mut **tx, id).await?,
    };
    Ok(tx.commit(Reply::json(StatusCode::CREATED, &show)?).await?)
}

pub async fn list(State(old): State<Old>, page: Page) -> Result<Json<List<Show>>> {
    let sql = format!(
        "select {AS_SHOW} from legacy.podcast where state = 'live' and (added_at, id) < ($1, $2)
         order by added_at desc, id desc limit $3"
    );
    let query = sqlx::query_as(AssertSqlSafe(sql));
    Ok(Json(page.fetch(&old.db, query, |show: &Show| (show.created_at, show.id)).await?))
}

pub async fn read(State(old): State<Old>, Path(id): Path<Uuid>) -> Result<Json<Show>> {
    Ok(Json(find(&old.db, id).await?))
}

pub async fn change(
    State(old): State<Old>,
    user: User,
    Path(id): Path<Uuid>,
    Json(form): Json<Form<Option<Title>>>,
) -> Result<Json<Show>> {
    let mut tx = old.slice.begin().await?;
    lock_own(&mut tx, user, id).await?;
    let sql = format!(
        "update legacy.podcast
         set name = coalesce($2, name), about = coalesce($3, about), fee = nullif(coalesce($4, fee), 0)
         where id = $1 returning {AS_SHOW}"
    );
    let query = sqlx::query_as(AssertSqlSafe(sql)).bind(id);
    let show = query.bind(form.title).bind(form.description).bind(form.price).fetch_one(&mut *tx).await?;
    tx.commit().await?;
    Ok(Json(show))
}

pub async fn remove(State(old): State<Old>, user: User, Path(id): Path<Uuid>) -> Result<StatusCode> {
    let mut tx = old.slice.begin().await?;
    lock_own(&mut tx, user, id).await?;
    sqlx::query("update legacy.podcast set state = 'removed' where id = $1")
        .bind(id)
        .execute(&mut *tx)
        .await?;
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn find(db: impl PgExecutor<'_>, id: Uuid) -> Result<Show> {
    let sql = format!("select {AS_SHOW} from legacy.podcast where id = $1 and state = 'live'");
    sqlx::query_as(AssertSqlSafe(sql)).bind(id).fetch_optional(db).await?.ok_or(Error::NotFound("show"))
}

/// Locks the user's own show, which puts its events in order, and returns its title.
pub async fn lock_own(tx: &mut Tx, user: User, id: Uuid) -> Result<String> {
    let query = sqlx::query_as(
        "select user_id, name from legacy.podcast where id = $1 and state = 'live' for update",
    );
    let (author_id, title) =
        query.bind(id).fetch_optional(&mut **tx).await?.ok_or(Error::NotFound("show"))?;
    user.must_own(author_id, "show")?;
    Ok(title)
}

//! Shows: anyone reads them, and their author changes them.

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use contracts::{Description, Price, Title};
use idempotency::{Claimed, Reply};
use runtime::{Error, Json, List, OptionalKey, Page, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgExecutor};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(create_show, list_shows)).routes(routes!(
        get_show,
        edit_show,
        delete_show
    ))
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct Show {
    pub id: Uuid,
    pub author_id: Uuid,
    #[schema(example = "Night Radio")]
    pub title: String,
    pub description: String,
    /// The price of thirty days, in minor units. It is 0 for a free show.
    #[schema(example = 29_900)]
    pub price: i64,
    pub created_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct NewShow {
    title: Title,
    description: Option<Description>,
    price: Option<Price>,
}

#[derive(Deserialize, ToSchema)]
struct ShowEdit {
    title: Option<Title>,
    description: Option<Description>,
    price: Option<Price>,
}

/// Start a show.
#[utoipa::path(post, path = "/shows", params(OptionalKey), responses((status = 201, body = Show)))]
async fn create_show(
    State(app): State<App>,
    user: User,
    key: OptionalKey,
    Json(new): Json<NewShow>,
) -> Result<Reply> {
    let request = ("POST /shows", &new);
    let mut tx = match key.begin(app.slice.begin().await?, &request).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let id = key.new_id(&request)?;
    let insert = sqlx::query_as(
        "insert into shows (id, author_id, title, description, price) values ($1, $2, $3, $4, $5)
         on conflict (id) do nothing returning id, author_id, title, description, price, created_at",
    )
    .bind(id)
    .bind(user.id)
    .bind(new.title)
    .bind(new.description.unwrap_or_default())
    .bind(new.price.unwrap_or_default());
    let show = match insert.fetch_optional(&mut **tx).await? {
        Some(show) => show,
        // A repeat of a request that the monolith served before a hand-over.
        None => find(&mut **tx, id).await?,
    };
    Ok(tx.commit(Reply::json(StatusCode::CREATED, &show)?).await?)
}

/// List the shows.
#[utoipa::path(get, path = "/shows", security(()), params(Page), responses((status = 200, body = List<Show>)))]
async fn list_shows(State(app): State<App>, page: Page) -> Result<Json<List<Show>>> {
    let shows = sqlx::query_as(
        "select * from shows where not deleted and (created_at, id) < ($1, $2)
         order by created_at desc, id desc limit $3",
    );
    Ok(Json(page.fetch(&app.db, shows, |show: &Show| (show.created_at, show.id)).await?))
}

/// Read a show.
#[utoipa::path(get, path = "/shows/{id}", security(()), responses((status = 200, body = Show)))]
async fn get_show(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Show>> {
    Ok(Json(find(&app.db, id).await?))
}

/// Change your show.
#[utoipa::path(patch, path = "/shows/{id}", responses((status = 200, body = Show)))]
async fn edit_show(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    Json(edit): Json<ShowEdit>,
) -> Result<Json<Show>> {
    let mut tx = app.slice.begin().await?;
    lock_own(&mut *tx, user, id).await?;
    let show = sqlx::query_as(
        "update shows
         set title = coalesce($2, title), description = coalesce($3, description), price = coalesce($4, price)
         where id = $1 returning *",
    )
    .bind(id)
    .bind(edit.title)
    .bind(edit.description)
    .bind(edit.price)
    .fetch_one(&mut *tx)
    .await?;
    tx.commit().await?;
    Ok(Json(show))
}

/// Delete your show, with its episodes.
#[utoipa::path(delete, path = "/shows/{id}", responses((status = 204)))]
async fn delete_show(State(app): State<App>, user: User, Path(id): Path<Uuid>) -> Result<StatusCode> {
    let mut tx = app.slice.begin().await?;
    lock_own(&mut *tx, user, id).await?;
    sqlx::query("update shows set deleted = true where id = $1").bind(id).execute(&mut *tx).await?;
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn find(db: impl PgExecutor<'_>, id: Uuid) -> Result<Show> {
    let show = sqlx::query_as("select * from shows where id = $1 and not deleted").bind(id);
    show.fetch_optional(db).await?.ok_or(Error::NotFound("show"))
}

/// The user's own show, locked. Writers to one show then run one at a time, which keeps its events in order.
pub async fn lock_own(tx: impl PgExecutor<'_>, user: User, id: Uuid) -> Result<Show> {
    let show = sqlx::query_as("select * from shows where id = $1 and not deleted for no key update").bind(id);
    let show: Show = show.fetch_optional(tx).await?.ok_or(Error::NotFound("show"))?;
    user.must_own(show.author_id, "show")?;
    Ok(show)
}

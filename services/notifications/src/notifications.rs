//! A user's notifications: how one is made, the list, and marking one as read.

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use events::Cause;
use runtime::{Error, Json, List, Page, Path, Result, Tx, User};
use serde::Serialize;
use sqlx::FromRow;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;
use crate::mail::Priority;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_notifications)).routes(routes!(mark_read))
}

#[derive(Clone, Serialize, FromRow, ToSchema)]
pub struct Notification {
    id: Uuid,
    #[serde(skip)]
    pub user_id: Uuid,
    kind: Kind,
    /// The episode, release, order, subscription or top-up that it is about.
    subject_id: Uuid,
    #[schema(example = "New episode of Night Radio: Pilot")]
    text: String,
    read: bool,
    created_at: DateTime<Utc>,
}

/// What a notification is about.
#[derive(Clone, Copy, Serialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[schema(as = NotificationKind)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Kind {
    Episode,
    Release,
    OrderCompleted,
    OrderRejected,
    SubscriptionActivated,
    SubscriptionFailed,
    SubscriptionExpired,
    PaymentTaken,
    PaymentDeclined,
    PaymentRefunded,
    TopUp,
}

/// Something to tell, to one user or to many.
#[derive(FromRow)]
pub struct Notice {
    pub kind: Kind,
    pub subject_id: Uuid,
    pub text: String,
    pub created_at: DateTime<Utc>,
    /// Stored with the mail, so that the request's trace reaches the sending.
    #[sqlx(json)]
    pub cause: Cause,
}

impl Notice {
    pub fn new(kind: Kind, subject_id: Uuid, text: String) -> Self {
        Self { kind, subject_id, text, created_at: Utc::now(), cause: Cause::current() }
    }
}

/// Gives each user a notification, and a mail unless they have turned mail off.
///
/// The mail is only a row here. Sending it now could not be taken back if the transaction failed.
pub async fn create(
    tx: &mut Tx,
    app: &App,
    user_ids: &[Uuid],
    notice: &Notice,
    priority: Priority,
) -> sqlx::Result<()> {
    let ids: Vec<Uuid> = user_ids.iter().map(|_| Uuid::now_v7()).collect();
    sqlx::query(
        "with made as (
             insert into notifications (id, user_id, kind, subject_id, text, created_at)
             select id, user_id, $3, $4, $5, $6 from unnest($1::uuid[], $2::uuid[]) as new (id, user_id)
             returning id, user_id
         )
         insert into mails (id, cause, bulk)
         select id, $7, $8 from made
         where not exists (select from settings where user_id = made.user_id and not email)",
    )
    .bind(ids)
    .bind(user_ids)
    .bind(notice.kind)
    .bind(notice.subject_id)
    .bind(&notice.text)
    .bind(notice.created_at)
    .bind(sqlx::types::Json(&notice.cause))
    .bind(priority == Priority::Bulk)
    .execute(&mut **tx)
    .await?;
    app.new_mail.wake();
    Ok(())
}

/// List your notifications.
#[utoipa::path(get, path = "/notifications", params(Page), responses((status = 200, body = List<Notification>)))]
async fn list_notifications(
    State(app): State<App>,
    user: User,
    page: Page,
) -> Result<Json<List<Notification>>> {
    let rows = sqlx::query_as(
        "select id, user_id, kind, subject_id, text, read, created_at from notifications
         where user_id = $1 and (created_at, id) < ($2, $3)
         order by created_at desc, id desc limit $4",
    )
    .bind(user.id);
    Ok(Json(page.fetch(&app.db, rows, |row: &Notification| (row.created_at, row.id)).await?))
}

/// Mark a notification as read.
#[utoipa::path(post, path = "/notifications/{id}/read", responses((status = 204)))]
async fn mark_read(State(app): State<App>, user: User, Path(id): Path<Uuid>) -> Result<StatusCode> {
    let mark =
        sqlx::query("update notifications set read = true where id = $1 and user_id = $2 returning id");
    mark.bind(id).bind(user.id).fetch_optional(&app.db).await?.ok_or(Error::NotFound("notification"))?;
    Ok(StatusCode::NO_CONTENT)
}

//! How a user wants to be told.

use axum::extract::State;
use runtime::{Json, Result, User};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_settings, change_settings))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = NotificationSettings)]
struct Settings {
    /// Whether each notification is also sent by e-mail. It is at first.
    #[schema(example = false)]
    email: bool,
}

/// Read your settings.
#[utoipa::path(get, path = "/settings", responses((status = 200, body = Settings)))]
async fn get_settings(State(app): State<App>, user: User) -> Result<Json<Settings>> {
    let email = sqlx::query_scalar("select email from settings where user_id = $1").bind(user.id);
    Ok(Json(Settings { email: email.fetch_optional(&app.db).await?.unwrap_or(true) }))
}

/// Turn e-mail on or off.
#[utoipa::path(put, path = "/settings", responses((status = 200, body = Settings)))]
async fn change_settings(
    State(app): State<App>,
    user: User,
    Json(settings): Json<Settings>,
) -> Result<Json<Settings>> {
    sqlx::query("insert into settings (user_id, email) values ($1, $2) on conflict (user_id) do update set email = $2")
        .bind(user.id)
        .bind(settings.email)
        .execute(&app.db)
        .await?;
    Ok(Json(settings))
}

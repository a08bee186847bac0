//! Signing in and out. A refresh token works once, and is then replaced.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use axum::extract::State;
use axum::http::StatusCode;
use runtime::{Error, Json, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use super::keys::ACCESS_SECONDS;
use super::users::normal_email;
use crate::App;

pub const SWEEP_PERIOD: Duration = Duration::from_secs(60 * 60);
/// A session that has not been refreshed for this long is over.
const SESSION_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Two tabs may refresh at the same moment, so the token that was just replaced may be shown again for this long
/// without ending the session.
const REUSE_GRACE: Duration = Duration::from_secs(10);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(login)).routes(routes!(refresh)).routes(routes!(logout))
}

#[derive(Deserialize, ToSchema)]
struct Credentials {
    #[schema(example = "ada@example.com")]
    email: String,
    #[schema(example = "correct horse")]
    password: String,
}

#[derive(Deserialize, ToSchema)]
struct Session {
    #[schema(example = "0194265e8a7c7d1e9f3b5a6c7d8e9f00.6f1c0b7e4d2a4c58b3e9a1d07c5f8e42")]
    refresh_token: String,
}

#[derive(Serialize, ToSchema)]
struct Tokens {
    /// Send this as `Authorization: Bearer …`.
    access_token: String,
    refresh_token: String,
    /// How many seconds the access token lasts.
    #[schema(example = 900)]
    expires_in: i64,
}

/// Sign in.
#[utoipa::path(post, path = "/auth/login", security(()), responses((status = 200, body = Tokens)))]
async fn login(State(app): State<App>, Json(given): Json<Credentials>) -> Result<Json<Tokens>> {
    let account: Option<(Uuid, String, String)> =
        sqlx::query_as("select id, role, password_hash from accounts.users where email = $1")
            .bind(normal_email(&given.email))
            .fetch_optional(&app.db)
            .await?;
    let (user, hash) = account.map(|(id, role, hash)| ((id, role), hash)).unzip();
    let matches = app.passwords.matches(given.password, hash).await?;
    let Some((user_id, role)) = user.filter(|_| matches) else {
        return Err(Error::Unauthorized("The e-mail address or the password is wrong.".into()));
    };

    let token = RefreshToken::new(Uuid::new_v4());
    sqlx::query("insert into accounts.sessions (id, user_id, secret_hash) values ($1, $2, $3)")
        .bind(token.session_id)
        .bind(user_id)
        .bind(token.secret_hash())
        .execute(&app.db)
        .await?;
    tokens(&app, user_id, &role, token)
}

/// Exchange a refresh token for new tokens.
#[utoipa::path(post, path = "/auth/refresh", security(()), responses((status = 200, body = Tokens)))]
async fn refresh(State(app): State<App>, Json(session): Json<Session>) -> Result<Json<Tokens>> {
    let spent = RefreshToken::parse(&session.refresh_token).ok_or_else(not_valid)?;
    let next = RefreshToken::new(spent.session_id);
    let user: Option<(Uuid, String)> = sqlx::query_as(
        "update accounts.sessions set secret_hash = $3, previous_hash = $2, rotated_at = now() from accounts.users
         where sessions.id = $1 and secret_hash = $2 and rotated_at > now() - $4 and users.id = user_id
         returning users.id, role",
    )
    .bind(spent.session_id)
    .bind(spent.secret_hash())
    .bind(next.secret_hash())
    .bind(SESSION_LIFE)
    .fetch_optional(&app.db)
    .await?;

    let Some((user_id, role)) = user else {
        // Any other spent token was probably stolen, even if the session was refreshed just now: a thief
        // who refreshes every few seconds must not keep the grace open for the victim's old token.
        let end_session = sqlx::query(
            "delete from accounts.sessions
             where id = $1 and (previous_hash is distinct from $2 or rotated_at < now() - $3)",
        );
        end_session
            .bind(spent.session_id)
            .bind(spent.secret_hash())
            .bind(REUSE_GRACE)
            .execute(&app.db)
            .await?;
        return Err(not_valid());
    };
    tokens(&app, user_id, &role, next)
}

/// Sign out. The access token lasts until it expires.
#[utoipa::path(post, path = "/auth/logout", security(()), responses((status = 204)))]
async fn logout(State(app): State<App>, Json(session): Json<Session>) -> Result<StatusCode> {
    let token = RefreshToken::parse(&session.refresh_token).ok_or_else(not_valid)?;
    sqlx::query("delete from accounts.sessions where id = $1")
        .bind(token.session_id)
        .execute(&app.db)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn forget_expired_sessions(app: App) -> sqlx::Result<()> {
    let delete = sqlx::query("delete from accounts.sessions where rotated_at < now() - $1");
    delete.bind(SESSION_LIFE).execute(&app.db).await.map(drop)
}

fn tokens(app: &App, user_id: Uuid, role: &str, refresh: RefreshToken) -> Result<Json<Tokens>> {
    Ok(Json(Tokens {
        access_token: app.keys.access_token(user_id, role)?,
        refresh_token: format!("{}.{}", refresh.session_id.simple(), refresh.secret.simple()),
        expires_in: ACCESS_SECONDS,
    }))
}

fn not_valid() -> Error {
    Error::Unauthorized("The refresh token is spent, expired or wrong. Sign in again.".into())
}

struct RefreshToken {
    session_id: Uuid,
    secret: Uuid,
}

impl RefreshToken {
    fn new(session_id: Uuid) -> Self {
        Self { session_id, secret: Uuid::new_v4() }
    }

    fn parse(text: &str) -> Option<Self> {
        let (session_id, secret) = text.split_once('.')?;
        Some(Self { session_id: session_id.parse().ok()?, secret: secret.parse().ok()? })
    }

    /// Only this is stored, so a copy of the database signs nobody in.
    fn secret_hash(&self) -> Vec<u8> {
        digest(&SHA256, self.secret.as_bytes()).as_ref().to_vec()
    }
}

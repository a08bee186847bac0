//! Signing up. One transaction spans two modules and the outbox, which only a monolith can do.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use contracts::Title;
use contracts::events::UserRegistered;
use runtime::{Error, Json, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{App, playlists};

const ADMIN_EMAIL: &str = "admin@pymusic.test";

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(register)).routes(routes!(me))
}

#[derive(Serialize, FromRow, ToSchema)]
struct Account {
    id: Uuid,
    #[schema(example = "ada@example.com")]
    email: String,
    #[schema(example = "Ada")]
    name: String,
    /// `user` or `admin`.
    #[schema(example = "user")]
    role: String,
}

#[derive(Deserialize, ToSchema)]
struct Registration {
    #[schema(example = "ada@example.com")]
    email: String,
    #[schema(example = "correct horse", min_length = 8, max_length = 1024)]
    password: String,
    name: Title,
}

/// Sign up.
#[utoipa::path(post, path = "/auth/register", security(()), responses((status = 201, body = Account)))]
async fn register(State(app): State<App>, Json(new): Json<Registration>) -> Result<impl IntoResponse> {
    let email = normal_email(&new.email);
    // The mailer's own parser, so that we accept no address that we could not write to.
    if let Err(error) = email.parse::<lettre::Address>() {
        return Err(Error::Invalid(format!("`email` is not an e-mail address: {error}.")));
    }
    let password_hash = app.passwords.hash(new.password).await?;
    let account = Account { id: Uuid::now_v7(), email, name: new.name.to_string(), role: "user".into() };
    if !create(&app, &account, &password_hash).await? {
        return Err(Error::Conflict("That e-mail address already has an account.".into()));
    }
    Ok((StatusCode::CREATED, Json(account)))
}

/// Returns false if the address is taken.
async fn create(app: &App, account: &Account, password_hash: &str) -> Result<bool> {
    let mut tx = app.db.begin().await?;
    let inserted = sqlx::query(
        "insert into accounts.users (id, email, name, role, password_hash) values ($1, $2, $3, $4, $5)
         on conflict (email) do nothing",
    )
    .bind(account.id)
    .bind(&account.email)
    .bind(&account.name)
    .bind(&account.role)
    .bind(password_hash)
    .execute(&mut *tx)
    .await?;
    if inserted.rows_affected() == 0 {
        return Ok(false);
    }

    playlists::create(&mut *tx, account.id, playlists::FIRST).await?;
    let event = UserRegistered {
        user_id: account.id,
        email: account.email.clone(),
        name: account.name.clone(),
        version: 1,
    };
    app.outbox.publish(&mut tx, &event).await?;
    tx.commit().await?;
    Ok(true)
}

/// Read your account.
#[utoipa::path(get, path = "/me", responses((status = 200, body = Account)))]
async fn me(State(app): State<App>, user: User) -> Result<Json<Account>> {
    let account =
        sqlx::query_as("select id, email, name, role from accounts.users where id = $1").bind(user.id);
    account.fetch_optional(&app.db).await?.map(Json).ok_or(Error::NotFound("account"))
}

/// Creates the admin's account, or gives it the password that is set now. A new password ends its sessions.
pub async fn set_up_admin(app: &App, password: String) -> anyhow::Result<()> {
    let stored = sqlx::query_scalar("select password_hash from accounts.users where email = $1");
    let stored: Option<String> = stored.bind(ADMIN_EMAIL).fetch_optional(&app.db).await?;
    if stored.is_some() && app.passwords.matches(password.clone(), stored.clone()).await? {
        return Ok(());
    }

    let hash = app.passwords.hash(password).await?;
    if stored.is_none() {
        let admin = Account {
            id: Uuid::now_v7(),
            email: ADMIN_EMAIL.into(),
            name: "Admin".into(),
            role: "admin".into(),
        };
        create(app, &admin, &hash).await?;
    } else {
        let change = sqlx::query(
            "with admin as (update accounts.users set password_hash = $2 where email = $1 returning id)
             delete from accounts.sessions using admin where user_id = admin.id",
        );
        change.bind(ADMIN_EMAIL).bind(hash).execute(&app.db).await?;
    }
    Ok(())
}

pub fn normal_email(typed: &str) -> String {
    typed.trim().to_lowercase()
}

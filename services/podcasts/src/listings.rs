//! How a show appears in podcast directories: its cover, author, language, category and rating.

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::get;
use contracts::Title;
use media::{File, FileBytes, Kind};
use runtime::{Error, Json, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgExecutor};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::audio::Id;
use crate::{App, shows};

/// 1,400 pixels square, the least that Apple takes. It lists no show without a cover.
const DEFAULT_COVER: &[u8] = include_bytes!("../assets/cover.png");

pub fn routes() -> OpenApiRouter<App> {
    (OpenApiRouter::new().routes(routes!(get_listing, edit_listing)))
        .routes(routes!(upload_cover, get_cover))
        .route("/shows/{id}/cover/{name}", get(get_cover))
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct Listing {
    /// The name that apps show under the title. While it is null, they show the title again.
    pub author: Option<String>,
    #[schema(example = "pt-br")]
    pub language: String,
    #[schema(example = "Music")]
    pub category: String,
    pub explicit: bool,
    #[serde(skip)]
    pub cover_url: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct ListingEdit {
    author: Option<Title>,
    #[schema(example = "pt-br")]
    language: Option<String>,
    /// Apple lists a show only under one of its own categories.
    #[schema(example = "Music")]
    category: Option<Title>,
    explicit: Option<bool>,
}

/// Read what a show's feed tells podcast directories.
#[utoipa::path(get, path = "/shows/{id}/listing", security(()), responses((status = 200, body = Listing)))]
async fn get_listing(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Listing>> {
    shows::find(&app.db, id).await?;
    Ok(Json(find(&app.db, id).await?.unwrap_or_default()))
}

/// Change what your show's feed tells podcast directories.
#[utoipa::path(patch, path = "/shows/{id}/listing", responses((status = 200, body = Listing)))]
async fn edit_listing(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    Json(edit): Json<ListingEdit>,
) -> Result<Json<Listing>> {
    let no_code = || Error::Invalid("`language` must be a code such as `en` or `pt-br`.".into());
    let language = edit.language.map(|given| language_code(&given).ok_or_else(no_code)).transpose()?;
    let mut tx = app.db.begin().await?;
    shows::lock_own(&mut *tx, user, id).await?;
    let old = find(&mut *tx, id).await?.unwrap_or_default();
    let listing = Listing {
        author: edit.author.as_deref().map(str::to_owned).or(old.author),
        language: language.unwrap_or(old.language),
        category: edit.category.as_deref().map_or(old.category, str::to_owned),
        explicit: edit.explicit.unwrap_or(old.explicit),
        cover_url: old.cover_url,
    };
    listing.save(&mut *tx, id).await?;
    tx.commit().await?;
    Ok(Json(listing))
}

/// Upload your show's cover: JPEG or PNG, up to 20 MB. Apple wants a square of 1,400 to 3,000 pixels.
#[utoipa::path(
    put, path = "/shows/{id}/cover",
    request_body(content = FileBytes, content_type = "application/octet-stream"),
    responses((status = 200, body = File))
)]
async fn upload_cover(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    request: Request,
) -> Result<Json<File>> {
    user.must_own(shows::find(&app.db, id).await?.author_id, "show")?;
    let upload = app.media.receive(Kind::Picture, request).await?;
    let mut tx = app.db.begin().await?;
    upload.attach(&mut tx, id).await?;
    tx.commit().await?;
    Ok(Json(upload.file))
}

/// Fetch a show's cover. A show that has uploaded none gets Py.Music's own.
#[utoipa::path(
    get, path = "/shows/{id}/cover", security(()), params(("id" = Uuid, Path)),
    responses((status = 200, body = FileBytes, content_type = "image/*"))
)]
async fn get_cover(State(app): State<App>, Path(Id { id }): Path<Id>, request: Parts) -> Result<Response> {
    shows::find(&app.db, id).await?;
    match app.media.find(id).await? {
        Some(file) => app.media.serve(&file, &request).await,
        None => media::serve_bytes(DEFAULT_COVER.into(), "image/png", &request).await,
    }
}

pub async fn find(db: impl PgExecutor<'_>, show_id: Uuid) -> Result<Option<Listing>> {
    Ok(sqlx::query_as("select * from listings where show_id = $1").bind(show_id).fetch_optional(db).await?)
}

/// Two or three letters, and perhaps a script or a region, in the form that feeds use.
pub fn language_code(given: &str) -> Option<String> {
    let code = given.trim().to_ascii_lowercase().replace('_', "-");
    let parts: Vec<_> = code.split('-').collect();
    let is_part =
        |part: &&str| (2..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (parts.len() <= 3 && parts[0].len() <= 3 && parts.iter().all(is_part)).then_some(code)
}

impl Listing {
    pub async fn save(&self, db: impl PgExecutor<'_>, show_id: Uuid) -> Result<()> {
        sqlx::query(
            "insert into listings (show_id, author, language, category, explicit, cover_url)
             values ($1, $2, $3, $4, $5, $6)
             on conflict (show_id) do update set author = $2, language = $3, category = $4, explicit = $5",
        )
        .bind(show_id)
        .bind(&self.author)
        .bind(&self.language)
        .bind(&self.category)
        .bind(self.explicit)
        .bind(&self.cover_url)
        .execute(db)
        .await?;
        Ok(())
    }
}

impl Default for Listing {
    fn default() -> Self {
        Self {
            author: None,
            language: "en".into(),
            category: "Music".into(),
            explicit: false,
            cover_url: None,
        }
    }
}

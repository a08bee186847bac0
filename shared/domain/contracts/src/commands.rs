//! Commands and queries: HTTP calls to a service's internal listener.
//!
//! A command is named by an id that its caller fixed beforehand. The service stores the outcome under that
//! id, refusals too, and gives it again to every repeat. An undo that arrives first cancels its command for good.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::events::Purpose;

/// Payments: `PUT /charges/{reference}` answers a [`ChargeOutcome`]. `DELETE` refunds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charge {
    pub purpose: Purpose,
    pub payer_id: Uuid,
    pub payee_id: Uuid,
    pub amount: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChargeOutcome {
    Taken,
    InsufficientFunds,
    /// Its compensation has arrived, before or after it.
    Cancelled,
}

/// The monolith: `PUT /grants/{order_id}` answers a [`GrantOutcome`]. `DELETE` revokes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub user_id: Uuid,
    pub release_id: Uuid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantOutcome {
    Granted,
    AlreadyOwned,
    /// Its compensation has arrived, before or after it.
    Cancelled,
}

/// Musician: `GET /releases/{id}`, for consumers of the thin `release.published` and `release.changed`.
#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow)]
pub struct ReleaseDetails {
    pub id: Uuid,
    pub title: String,
    pub artist_id: Uuid,
    pub artist_name: String,
    /// The version that this name belongs to, as in `artist.renamed`.
    #[serde(default)]
    pub artist_version: i64,
    /// The user who gets the artist's royalties.
    pub payee_id: Uuid,
    #[sqlx(json)]
    pub tracks: Vec<TrackDetails>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrackDetails {
    pub id: Uuid,
    pub title: String,
    pub duration_seconds: i32,
    /// Higher after each change of the track.
    #[serde(default)]
    pub version: i64,
}

/// Podcasts: `GET /episodes/latest` answers a list of these, for the home page.
#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct LatestEpisode {
    pub id: Uuid,
    pub title: String,
    pub premium: bool,
    pub published_at: DateTime<Utc>,
    pub show_id: Uuid,
    pub show_title: String,
}

//! Consumes thin events: `release.published` and `release.changed` hold only ids, so the catalogue calls
//! musician back.

use chrono::{DateTime, Utc};
use contracts::commands::ReleaseDetails;
use contracts::events::{ReleaseChanged, ReleasePublished};
use events::Envelope;
use inbox::Tx;
use rpc::CallError;
use uuid::Uuid;

use super::{artists, search};
use crate::App;

/// Runs before the transaction opens. While musician is down, the event waits and uses up no attempts.
pub async fn fetch_published(
    app: &App,
    event: &Envelope<ReleasePublished>,
) -> anyhow::Result<ReleaseDetails> {
    Ok(fetch(app, event.data.release_id).await?)
}

pub async fn fetch_changed(app: &App, event: &Envelope<ReleaseChanged>) -> anyhow::Result<ReleaseDetails> {
    Ok(fetch(app, event.data.release_id).await?)
}

/// Both events mean the same to the catalogue: this is the release as it is now.
pub async fn release_fetched<E>(
    tx: &mut Tx,
    _: &App,
    event: Envelope<E>,
    release: ReleaseDetails,
) -> anyhow::Result<()> {
    Ok(store(tx, &release, event.time).await?)
}

pub async fn fetch(app: &App, release_id: Uuid) -> Result<ReleaseDetails, CallError> {
    app.musician.get(&format!("/releases/{release_id}")).await
}

/// Adds or updates the release's tracks. `time` is when it was published, if the catalogue does not have it yet.
///
/// What was fetched may be out of date by now, so neither a track nor the artist's name goes back a version.
pub async fn store(tx: &mut Tx, release: &ReleaseDetails, time: DateTime<Utc>) -> sqlx::Result<()> {
    let artist_name =
        artists::keep_newest_name(tx, release.artist_id, &release.artist_name, release.artist_version)
            .await?;
    let tracks = || release.tracks.iter();
    let terms = |title: &str| search::terms(&[title, &release.title, &artist_name]);
    sqlx::query(
        "insert into catalogue.tracks (id, version, title, duration_seconds, search_terms,
                                       release_id, release_title, artist_id, artist_name, payee_id, published_at)
         select id, version, title, seconds, terms::tsvector, $6, $7, $8, $9, $10, $11
         from unnest($1::uuid[], $2::bigint[], $3::text[], $4::integer[], $5::text[])
              as track (id, version, title, seconds, terms)
         on conflict (id) do update
         set version = excluded.version, title = excluded.title, duration_seconds = excluded.duration_seconds,
             search_terms = excluded.search_terms, release_title = excluded.release_title,
             artist_name = excluded.artist_name, payee_id = excluded.payee_id
         where tracks.version <= excluded.version",
    )
    .bind(tracks().map(|track| track.id).collect::<Vec<_>>())
    .bind(tracks().map(|track| track.version).collect::<Vec<_>>())
    .bind(tracks().map(|track| track.title.as_str()).collect::<Vec<_>>())
    .bind(tracks().map(|track| track.duration_seconds).collect::<Vec<_>>())
    .bind(tracks().map(|track| terms(&track.title)).collect::<Vec<_>>())
    .bind(release.id)
    .bind(&release.title)
    .bind(release.artist_id)
    .bind(&artist_name)
    .bind(release.payee_id)
    .bind(time)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

//! Consumes a thin event: `release.published` holds only ids, so the catalogue calls musician back.

use contracts::commands::ReleaseDetails;
use contracts::events::ReleasePublished;
use events::Envelope;
use inbox::Tx;

use super::search;
use crate::App;

/// Runs before the transaction opens. While musician is down, the event waits and uses up no tries.
pub async fn fetch_release(app: &App, event: &Envelope<ReleasePublished>) -> anyhow::Result<ReleaseDetails> {
    Ok(app.musician.get(&format!("/releases/{}", event.data.release_id)).await?)
}

pub async fn release_published(
    tx: &mut Tx,
    _: &App,
    event: Envelope<ReleasePublished>,
    release: ReleaseDetails,
) -> anyhow::Result<()> {
    let tracks = || release.tracks.iter();
    let terms = |title: &str| search::terms(&[title, &release.title, &release.artist_name]);
    sqlx::query(
        "insert into catalogue.tracks (id, title, duration_seconds, search_terms,
                                       release_id, release_title, artist_id, artist_name, payee_id, published_at)
         select id, title, seconds, terms::tsvector, $5, $6, $7, $8, $9, $10
         from unnest($1::uuid[], $2::text[], $3::integer[], $4::text[]) as track (id, title, seconds, terms)
         on conflict (id) do nothing",
    )
    .bind(tracks().map(|track| track.id).collect::<Vec<_>>())
    .bind(tracks().map(|track| track.title.as_str()).collect::<Vec<_>>())
    .bind(tracks().map(|track| track.duration_seconds).collect::<Vec<_>>())
    .bind(tracks().map(|track| terms(&track.title)).collect::<Vec<_>>())
    .bind(release.id)
    .bind(&release.title)
    .bind(release.artist_id)
    .bind(&release.artist_name)
    .bind(release.payee_id)
    .bind(event.time)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

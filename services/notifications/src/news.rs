//! New episodes and releases, for those who follow the show or the artist.
//!
//! One event carries all that is needed, and the other is thin. The thin one costs a call, and has to
//! wait while musician is down.

use anyhow::Result;
use contracts::commands::ReleaseDetails;
use contracts::events::{EpisodePublished, ReleasePublished};
use events::Envelope;
use inbox::Tx;

use crate::follows::Followed;
use crate::notifications::{Kind, Notice};
use crate::{App, fan_out};

pub async fn episode_published(tx: &mut Tx, app: &App, event: Envelope<EpisodePublished>) -> Result<()> {
    let episode = event.data;
    let text = format!("New episode of {}: {}", episode.show_title, episode.title);
    let notice = Notice::new(Kind::Episode, episode.episode_id, text);
    fan_out::start(tx, app, Followed::Shows, episode.show_id, &notice).await
}

pub async fn fetch_release(app: &App, event: &Envelope<ReleasePublished>) -> Result<ReleaseDetails> {
    Ok(app.musician.get(&format!("/releases/{}", event.data.release_id)).await?)
}

pub async fn release_published(
    tx: &mut Tx,
    app: &App,
    _: Envelope<ReleasePublished>,
    release: ReleaseDetails,
) -> Result<()> {
    let text = format!("New release by {}: {}", release.artist_name, release.title);
    let notice = Notice::new(Kind::Release, release.id, text);
    fan_out::start(tx, app, Followed::Artists, release.artist_id, &notice).await
}

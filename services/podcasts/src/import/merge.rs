//! Decides which of a feed's episodes a show has already, and stores them all in two statements.

use std::collections::{HashMap, HashSet, VecDeque};

use runtime::{Result, Tx};
use sqlx::FromRow;
use uuid::Uuid;

use super::source::Episode;

#[derive(FromRow)]
struct Known {
    id: Uuid,
    guid: String,
    source_guid: String,
    /// It is null for an episode that was published here, which an import never changes.
    source_url: Option<String>,
}

/// Returns how many episodes were added, and how many changed. The caller holds the show's lock.
pub async fn merge(tx: &mut Tx, show_id: Uuid, episodes: &[Episode]) -> Result<(usize, u64)> {
    // An imported episode that its author has deleted is still known, so it does not come back.
    let known: Vec<Known> = sqlx::query_as(
        "select id, guid, source_guid, source_url from imported_episodes join episodes on id = episode_id
         where imported_episodes.show_id = $1
         union all
         select id, guid, guid, null from episodes
         where show_id = $1 and not deleted and not exists (select from imported_episodes where episode_id = id)
         order by id desc",
    )
    .bind(show_id)
    .fetch_all(&mut **tx)
    .await?;

    let mut taken: HashSet<String> = known.iter().map(|known| known.guid.clone()).collect();
    // Our lists order episodes of one date by falling id. Giving out the ids in falling order keeps the feed's order.
    let mut fresh_ids: Vec<Uuid> = episodes.iter().map(|_| Uuid::now_v7()).collect();
    let (mut added, mut rows) = (0, Vec::new());
    for (episode, known) in episodes.iter().zip(recognise(episodes, &known)) {
        match known {
            Some(Known { source_url: None, .. }) => {}
            Some(known) => rows.push((known.id, known.guid.clone(), episode)),
            None => {
                let id = fresh_ids.pop().unwrap_or_else(Uuid::now_v7);
                let guid =
                    if taken.insert(episode.guid.clone()) { episode.guid.clone() } else { id.to_string() };
                rows.push((id, guid, episode));
                added += 1;
            }
        }
    }
    let written = store(tx, show_id, &rows).await?;
    Ok((added, written - added as u64))
}

/// Finds the stored episode for each item of the feed. It first matches guid and audio link together, so that a new
/// item with a copied guid does not overwrite an old episode. The guid alone then finds one whose audio has moved.
fn recognise<'a>(episodes: &[Episode], known: &'a [Known]) -> Vec<Option<&'a Known>> {
    let mut exact: HashMap<_, _> =
        known.iter().map(|known| ((&*known.source_guid, known.source_url.as_deref()), known)).collect();
    let found: Vec<_> =
        episodes.iter().map(|episode| exact.remove(&(&episode.guid, Some(&episode.url)))).collect();

    let claimed: HashSet<_> = found.iter().flatten().map(|known| known.id).collect();
    let mut by_guid: HashMap<&str, VecDeque<_>> = HashMap::new();
    for known in known.iter().filter(|known| !claimed.contains(&known.id)) {
        by_guid.entry(&known.source_guid).or_default().push_back(known);
    }
    let pairs = found.into_iter().zip(episodes);
    pairs.map(|(found, episode)| found.or_else(|| by_guid.get_mut(&*episode.guid)?.pop_front())).collect()
}

/// Returns how many episodes were written. Audio that the author has uploaded since stays, with its duration.
async fn store(tx: &mut Tx, show_id: Uuid, rows: &[(Uuid, String, &Episode)]) -> Result<u64> {
    let ids: Vec<_> = rows.iter().map(|(id, ..)| *id).collect();
    let episodes = || rows.iter().map(|(.., episode)| *episode);
    let texts = |field: fn(&Episode) -> &str| episodes().map(field).collect::<Vec<_>>();

    let written = sqlx::query(
        "insert into episodes (show_id, premium, id, guid, title, description, published_at, duration_seconds, audio_url)
         select $1, false, fed.id, fed.guid, fed.title, fed.description, merged.*
         from unnest($2::uuid[], $3::text[], $4::text[], $5::text[], $6::timestamptz[], $7::int[], $8::text[])
              as fed (id, guid, title, description, published_at, duration_seconds, audio_url)
         left join episodes kept using (id)
         cross join lateral (select
             coalesce(fed.published_at, kept.published_at),
             case when kept.audio_url like '/%' then kept.duration_seconds else fed.duration_seconds end,
             case when kept.audio_url like '/%' then kept.audio_url else fed.audio_url end) as merged
         on conflict (id) do update
         set title = excluded.title, description = excluded.description, published_at = excluded.published_at,
             duration_seconds = excluded.duration_seconds, audio_url = excluded.audio_url
         where not episodes.deleted
           and (episodes.title, episodes.description, episodes.published_at, episodes.duration_seconds, episodes.audio_url)
               is distinct from
               (excluded.title, excluded.description, excluded.published_at, excluded.duration_seconds, excluded.audio_url)",
    )
    .bind(show_id)
    .bind(&ids)
    .bind(rows.iter().map(|(_, guid, _)| &**guid).collect::<Vec<_>>())
    .bind(texts(|episode| &episode.title))
    .bind(texts(|episode| &episode.description))
    .bind(episodes().map(|episode| episode.published_at).collect::<Vec<_>>())
    .bind(episodes().map(|episode| episode.duration_seconds).collect::<Vec<_>>())
    .bind(texts(|episode| &episode.url))
    .execute(&mut **tx)
    .await?;

    sqlx::query(
        "insert into imported_episodes (show_id, episode_id, source_guid, source_url, content_type, length)
         select $1, * from unnest($2::uuid[], $3::text[], $4::text[], $5::text[], $6::bigint[])
         on conflict (episode_id) do update
         set source_url = excluded.source_url, content_type = excluded.content_type, length = excluded.length",
    )
    .bind(show_id)
    .bind(&ids)
    .bind(texts(|episode| &episode.guid))
    .bind(texts(|episode| &episode.url))
    .bind(texts(|episode| &episode.content_type))
    .bind(episodes().map(|episode| episode.length).collect::<Vec<_>>())
    .execute(&mut **tx)
    .await?;
    Ok(written.rows_affected())
}

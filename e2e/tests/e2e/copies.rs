//! The catalogue's copy of a track follows each change of its source.

use std::time::Duration;

use contracts::events::{ArtistRenamed, ReleaseChanged};
use e2e::{System, User, eventually, id};
use events::{Envelope, Event};
use rdkafka::producer::FutureProducer;
use serde_json::{Value, json};
use uuid::Uuid;

/// Two seconds long.
pub const MP3: &[u8] = include_bytes!("../../../shared/domain/media/tests/media/files/tone.mp3");

/// One that no other test has, and that search takes as one word.
fn new_name() -> String {
    Uuid::new_v4().simple().to_string()
}

/// Returns the new name.
async fn rename(user: &User, artist: &str) -> String {
    let name = new_name();
    user.patch(&format!("/musician-svc/artists/{artist}"), json!({ "name": name })).await.expect(200);
    name
}

/// Waits until search finds so many tracks under this name, and returns them.
async fn found_under(user: &User, name: &str, count: usize) -> Vec<Value> {
    let search = format!("/tracks?q={name}");
    let tracks = eventually(|| user.list(&search), |tracks| tracks.len() == count).await;
    assert!(tracks.iter().all(|track| track["artist_name"] == name), "{tracks:?}");
    tracks
}

async fn send<E: Event>(system: &System, event: &E) {
    let producer: FutureProducer = events::kafka::producer_settings(&system.kafka()).create().unwrap();
    let (key, payload) = (event.key(), serde_json::to_vec(&Envelope::new("/monolith", event)).unwrap());
    producer.send(events::kafka::record(E::TOPIC, &key, &payload), Duration::ZERO).await.unwrap();
}

#[tokio::test]
async fn a_new_name_and_a_new_duration_reach_the_catalogue() {
    let system = System::shared().await;
    let (ada, old_name) = (system.sign_up("Ada").await, new_name());
    let artist = ada.create_artist(&old_name).await;
    let track = ada.publish_track(&artist).await;

    let name = rename(&ada, &artist).await;
    found_under(&ada, &name, 1).await;
    found_under(&ada, &old_name, 0).await;

    ada.put(&format!("/musician-svc/tracks/{track}/audio")).body(MP3).await.expect(200);
    eventually(|| found_under(&ada, &name, 1), |tracks| tracks[0]["duration_seconds"] == 2).await;
}

#[tokio::test]
async fn the_last_name_wins_when_renames_race_with_new_releases() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let artist = ada.create_artist("Ada").await;

    let mut name = String::new();
    for _ in 0..15 {
        (name, _) = tokio::join!(rename(&ada, &artist), ada.publish_release(&artist, "Racing", 100, None));
    }
    found_under(&ada, &name, 15).await;
}

#[tokio::test]
async fn a_rename_does_not_miss_a_track_that_is_being_added() {
    let system = System::exclusive().await;
    let (ada, monolith) = (system.sign_up("Ada").await, system.database("monolith"));
    let artist = ada.create_artist("Ada").await;
    // The rename goes through the tracks by id, so it could still come upon a later one.
    let (missing, _later) = (ada.publish_track(&artist).await, ada.publish_track(&artist).await);
    let writer_is_held_up = async |table: &str| {
        let sql = "select exists (select from pg_locks waiting join pg_locks asked using (pid)
                                  where not waiting.granted and asked.relation = $1::regclass)";
        let look = || sqlx::query_scalar::<_, bool>(sql).bind(table).fetch_one(&monolith);
        eventually(look, |waits| matches!(waits, Ok(true))).await.unwrap();
    };

    // A repair adds the track, since an event could share the rename's partition and so not run beside it.
    let remove = sqlx::query_scalar("delete from catalogue.tracks where id = $1::uuid returning release_id");
    let release: Uuid = remove.bind(&missing).fetch_one(&monolith).await.unwrap();
    let mut pause = monolith.begin().await.unwrap();
    sqlx::query("lock table catalogue.tracks in share mode").execute(&mut *pause).await.unwrap();
    let repair = sqlx::query("insert into catalogue.stale_releases (id) values ($1)");
    repair.bind(release).execute(&monolith).await.unwrap();
    writer_is_held_up("catalogue.tracks").await;
    let name = rename(&ada, &artist).await;
    writer_is_held_up("inbox").await;
    pause.commit().await.unwrap();

    found_under(&ada, &name, 2).await;
}

#[tokio::test]
async fn an_older_state_never_replaces_a_newer_in_any_order_and_with_repeats() {
    let system = System::exclusive().await;
    let (ada, newest) = (system.sign_up("Ada").await, new_name());
    let artist = ada.create_artist("Ada").await;

    // As when the monolith owns the artists, and its renames overtake musician's copy.
    for (name, version) in [("Older", 2), (&*newest, 3), (&*newest, 3), ("Older", 2)] {
        send(&system, &ArtistRenamed { artist_id: artist.parse().unwrap(), name: name.into(), version })
            .await;
    }
    system.settled().await;
    let release = id(&ada.publish_release(&artist, "Late", 100, None).await);
    found_under(&ada, &newest, 1).await;

    // As when a fetch is overtaken by a later one.
    let newer = "update catalogue.tracks set duration_seconds = 7, version = 2 where release_id = $1::uuid";
    sqlx::query(newer).bind(&release).execute(&system.database("monolith")).await.unwrap();
    send(&system, &ReleaseChanged { release_id: release.parse().unwrap() }).await;
    system.settled().await;
    assert_eq!(found_under(&ada, &newest, 1).await[0]["duration_seconds"], 7);

    // The source catches up, which leaves the shared stack sound.
    sqlx::query("update tracks set duration_seconds = 7, version = 2 where release_id = $1::uuid")
        .bind(&release)
        .execute(&system.database("musician"))
        .await
        .unwrap();
    for _version in [2, 3] {
        ada.patch(&format!("/musician-svc/artists/{artist}"), json!({ "name": newest })).await.expect(200);
    }
}

#[tokio::test]
async fn the_documented_repair_follows_a_source_that_was_restored() {
    let system = System::exclusive().await;
    let (ada, old_name) = (system.sign_up("Ada").await, new_name());
    let artist = ada.create_artist(&old_name).await;
    ada.publish_track(&artist).await;
    found_under(&ada, &rename(&ada, &artist).await, 1).await;
    system.settled().await;
    let restore = format!(
        "alter table artists disable trigger user;
         update artists set name = '{old_name}', version = 1 where id = '{artist}';
         alter table artists enable trigger user"
    );
    sqlx::raw_sql(sqlx::AssertSqlSafe(restore)).execute(&system.database("musician")).await.unwrap();

    let page = include_str!("../../../docs/patterns/database-per-service.md");
    let repair = page.split("```").find_map(|block| block.strip_prefix("sql")).unwrap();
    sqlx::raw_sql(repair).execute(&system.database("monolith")).await.unwrap();
    found_under(&ada, &old_name, 1).await;
    found_under(&ada, &rename(&ada, &artist).await, 1).await;
}

mod crashes {
    use super::*;

    /// Takes the monolith's database back to before it had versions.
    const UNDO_MIGRATION: &str = "drop table catalogue.artists, catalogue.stale_releases;
                                  drop index catalogue.tracks_of_artist;
                                  alter table catalogue.tracks drop column version;
                                  delete from _sqlx_migrations where version = 8";

    #[tokio::test]
    async fn a_rename_in_the_monolith_reaches_the_catalogue_and_an_upgrade_repairs_stale_copies() {
        // The variables do what `--legacy` and `--no-demo` do.
        let system = System::private(&[], &[("PYMUSIC_LEGACY", "true"), ("PYMUSIC_DEMO", "false")]).await;
        let (ada, admin) = (system.sign_up("Ada").await, system.admin().await);
        admin.put("/admin/faults/payments").json(json!({ "failing": true })).await.problem(404);
        let artists = ada.get("/artists").await;
        assert_eq!((artists.header("x-served-by"), &artists.json()["items"]), ("monolith", &json!([])));

        let artist = ada.create_artist("Ada").await;
        let releases = format!("/musician-svc/artists/{artist}/releases");
        eventually(|| ada.get(&releases).into_future(), |reply| reply.status == 200).await;
        let track = ada.publish_track(&artist).await;
        let name = rename(&ada, &artist).await;
        found_under(&ada, &name, 1).await;
        system.pymusic(&["audit"]).await;

        let monolith = system.database("monolith");
        let outdate =
            "update catalogue.tracks set artist_name = 'Ada', search_terms = 'ada', duration_seconds = 1";
        sqlx::query(outdate).execute(&monolith).await.unwrap();
        let report = String::from_utf8(system.try_pymusic(&["audit"]).await.stdout).unwrap();
        assert!(report.contains(&format!("artist {artist}")) && report.contains(&track), "{report}");

        system.stop("monolith").await;
        sqlx::raw_sql(UNDO_MIGRATION).execute(&monolith).await.unwrap();
        system.start("monolith").await;
        assert_eq!(found_under(&ada, &name, 1).await[0]["duration_seconds"], 180);
        system.recovered().await;
        system.pymusic(&["audit"]).await;
    }
}

//! Uploads that need the stack's own processes: to weigh them, or to kill one.

use e2e::{System, eventually};
use tokio::io::AsyncWriteExt;

use super::{MP3, an_episode, audio_of, begin_request, fetch, status_on, wav, wav_header};

const MEGABYTE: usize = 1 << 20;
const ON_THE_WAY: [&str; 3] = ["gateway", "strangler", "podcasts"];

#[tokio::test]
async fn a_large_file_goes_up_and_down_in_flat_memory() {
    const SIZE: usize = 400 * MEGABYTE;
    let system = System::exclusive().await;
    let (ada, episode) = an_episode(&system, MP3).await;
    let before = system.resident_megabytes(&ON_THE_WAY);
    assert!(before > 0);
    let assert_flat = || {
        let now = system.resident_megabytes(&ON_THE_WAY);
        assert!(now < before + 150, "memory grew from {before} MB to {now} MB");
    };

    let mut upload =
        begin_request(&system, &ada, &format!("PUT {}", audio_of(&episode)), SIZE as u64 + 44).await;
    upload.write_all(&wav_header(SIZE as u32, MEGABYTE as u32)).await.unwrap();
    for _ in 0..20 {
        upload.write_all(&vec![7; SIZE / 20]).await.unwrap();
        assert_flat();
    }
    assert_eq!(status_on(upload).await, "200");
    assert_eq!(
        ada.get(&format!("/podcasts-svc/episodes/{episode}")).await.expect(200)["duration_seconds"],
        400
    );

    let mut download = ada.get(&audio_of(&episode)).into_request().send().await.unwrap();
    assert_flat();
    let mut length = 0;
    while let Some(chunk) = download.chunk().await.unwrap() {
        length += chunk.len();
    }
    assert_flat();
    assert_eq!(length, SIZE + 44);
    // Gives the disk back.
    ada.put(&audio_of(&episode)).body(MP3).await.expect(200);
}

#[tokio::test]
async fn the_old_audio_outlives_a_service_killed_in_mid_upload() {
    let system = System::exclusive().await;
    let (ada, episode) = an_episode(&system, MP3).await;
    let (db, audio) = (system.database("podcasts"), wav(400_000, 8000));
    let mut upload =
        begin_request(&system, &ada, &format!("PUT {}", audio_of(&episode)), audio.len() as u64).await;
    upload.write_all(&audio[..300_000]).await.unwrap();
    let begun = "select from media_files where expires_at > now() and key > $1::uuid";
    eventually(
        async || sqlx::query(begun).bind(&episode).fetch_all(&db).await.unwrap().len(),
        |rows| *rows == 1,
    )
    .await;

    system.kill("podcasts").await;
    system.start("podcasts").await;

    eventually(
        || ada.get(&format!("/podcasts-svc/episodes/{episode}")).into_future(),
        |reply| reply.status == 200,
    )
    .await;
    assert_eq!(fetch(&ada, &audio_of(&episode)).await, MP3);
}

#[tokio::test]
async fn the_audio_of_a_deleted_episode_or_show_is_released() {
    let system = System::exclusive().await;
    let [(ada, deleted), (bob, orphan), (_, kept)] =
        [an_episode(&system, MP3).await, an_episode(&system, MP3).await, an_episode(&system, MP3).await];
    ada.delete(&format!("/podcasts-svc/episodes/{deleted}")).await.expect(204);
    let about = bob.get(&format!("/podcasts-svc/episodes/{orphan}")).await.expect(200);
    bob.delete(&format!("/podcasts-svc/shows/{}", about["show_id"].as_str().unwrap())).await.expect(204);
    let episodes = vec![deleted, orphan, kept];

    // A replica looks for them once an hour, and when it starts.
    system.kill("podcasts").await;
    system.start("podcasts").await;

    let db = system.database("podcasts");
    let owners = async || -> Vec<String> {
        let owners =
            sqlx::query_scalar("select owner_id::text from media_files where owner_id = any($1::uuid[])");
        owners.bind(&episodes).fetch_all(&db).await.unwrap()
    };
    eventually(owners, |owners| *owners == episodes[2..]).await;
}

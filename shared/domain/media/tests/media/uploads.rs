//! However an upload ends, the owner has one whole file and the store holds nothing else.

use std::io;

use axum::body::Body;
use axum::extract::Request;
use futures::future::join_all;
use futures::{StreamExt, stream};
use media::{Kind, Media, melody};

use crate::world::{MP3, OWNER, World, refusal};

/// The start of a file, and then silence.
fn stalled() -> Body {
    Body::from_stream(stream::iter([io::Result::Ok(MP3)]).chain(stream::pending()))
}

#[tokio::test]
async fn an_upload_that_breaks_off_leaves_nothing() {
    let world = World::new().await;
    world.upload(Kind::Audio, MP3).await.unwrap();
    let chunks = [Ok(melody("Cut", 1)), Ok(vec![0; 11 << 20]), Err(io::Error::other("reset"))];
    assert_eq!(refusal(world.upload(Kind::Audio, Body::from_stream(stream::iter(chunks))).await).0, 400);
    world.holds_only(MP3).await;
}

#[tokio::test]
async fn a_file_over_the_limit_is_refused_before_or_while_it_is_read() {
    let world = World::new().await;
    let announced = Request::builder().header("content-length", (1 << 30) + 1).body(stalled()).unwrap();
    let refused = refusal(world.media.receive(Kind::Audio, announced).await);
    assert_eq!(refused, (413, "The file is larger than 1024 MB.".into()));

    let endless = Body::from_stream(stream::repeat_with(|| io::Result::Ok(vec![0; 1 << 20])));
    assert_eq!(
        refusal(world.upload(Kind::Picture, endless).await),
        (413, "The file is larger than 20 MB.".into())
    );
    world.holds(0).await;
}

#[tokio::test]
async fn a_transaction_that_rolls_back_keeps_the_old_file() {
    let world = World::new().await;
    world.upload(Kind::Audio, MP3).await.unwrap();
    let upload = world.media.receive(Kind::Audio, Request::new(melody("New", 1).into())).await.unwrap();
    let mut tx = world.db.pool.begin().await.unwrap();
    upload.attach(&mut tx, OWNER).await.unwrap();
    drop((upload, tx));
    world.holds_only(MP3).await;
}

#[tokio::test]
async fn of_uploads_at_the_same_time_one_stays() {
    let world = World::new().await;
    let takes: Vec<_> = (0..6).map(|take| melody(&take.to_string(), 1)).collect();
    for outcome in join_all(takes.iter().map(|take| world.upload(Kind::Audio, take.clone()))).await {
        outcome.unwrap();
    }
    world.holds(1).await;
    assert!(takes.contains(&world.fetch("GET", &[]).await.body));

    Media::release(&world.db.pool, &[OWNER]).await.unwrap();
    world.media.sweep().await.unwrap();
    world.holds(0).await;
}

#[tokio::test]
async fn what_a_dead_process_left_is_swept_once_it_has_expired() {
    let world = World::new().await;
    let media = world.media.clone();
    // Neither of these ever cleans up after itself.
    tokio::spawn(async move { media.receive(Kind::Audio, Request::new(stalled())).await.is_ok() });
    let unattached = world.media.receive(Kind::Audio, Request::new(melody("Lost", 1).into())).await.unwrap();
    world.upload(Kind::Audio, MP3).await.unwrap();
    world.media.sweep().await.unwrap();
    world.holds(3).await;

    let hours_pass = "update media_files set expires_at = expires_at - interval '7 hours'";
    sqlx::query(hours_pass).execute(&world.db.pool).await.unwrap();
    world.media.sweep().await.unwrap();
    world.holds_only(MP3).await;
    assert_eq!(refusal(unattached.attach(&mut world.db.pool.begin().await.unwrap(), OWNER).await).0, 408);
}

#[tokio::test]
async fn an_upload_past_the_cap_is_told_to_retry() {
    let world = World::new().await;
    for _ in 0..32 {
        let media = world.media.clone();
        tokio::spawn(async move { media.receive(Kind::Audio, Request::new(stalled())).await.is_ok() });
    }
    world.holds(32).await;
    assert_eq!(refusal(world.upload(Kind::Audio, MP3).await).0, 503);
}

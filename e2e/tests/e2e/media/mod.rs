//! Audio and covers, through the gateway and the strangler.

mod crashes;
mod premium;

use e2e::{Client, System, User, eventually, id};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

macro_rules! file {
    ($name:literal) => {
        include_bytes!(concat!("../../../../shared/domain/media/tests/media/files/", $name)).as_slice()
    };
}

pub const MP3: &[u8] = file!("tone.mp3");
pub const JPEG: &[u8] = file!("red.jpg");

/// The 44 bytes that start a WAV file with this many one-byte samples.
pub fn wav_header(samples: u32, per_second: u32) -> Vec<u8> {
    let [size, samples, rate] = [samples + 36, samples, per_second].map(u32::to_le_bytes);
    [b"RIFF", &size[..], b"WAVEfmt \x10\0\0\0\x01\0\x01\0", &rate, &rate, b"\x01\0\x08\0data", &samples]
        .concat()
}

pub fn wav(samples: u32, per_second: u32) -> Vec<u8> {
    wav_header(samples, per_second).into_iter().chain((0..samples).map(|n| (n % 251) as u8)).collect()
}

pub fn audio_of(episode: &str) -> String {
    format!("/podcasts-svc/episodes/{episode}/audio")
}

/// The path of an absolute link. In Compose, the tests reach the gateway by another name than the public one.
#[track_caller]
pub fn our_path(link: &str) -> &str {
    assert!(link.starts_with("http"), "{link} is not absolute");
    &link[link.find("/podcasts-svc/").expect("one of our links")..]
}

/// Publishes the episode, uploads its audio, and returns its id.
pub async fn publish_with_audio(author: &User, show: &str, episode: Value, audio: &[u8]) -> String {
    let episode =
        id(&author.post(&format!("/podcasts-svc/shows/{show}/episodes"), episode).await.expect(201));
    author.put(&audio_of(&episode)).body(audio.to_vec()).await.expect(200);
    episode
}

/// An author, and the id of their episode, which has this audio.
async fn an_episode(system: &System, audio: &[u8]) -> (User, String) {
    let ada = system.sign_up("Ada").await;
    let show = ada.create_show("Night Radio", 0).await;
    let episode = publish_with_audio(&ada, &show, json!({ "title": "Pilot" }), audio).await;
    (ada, episode)
}

async fn fetch(client: &Client, path: &str) -> Vec<u8> {
    let reply = client.get(path).await;
    assert_eq!(reply.status, 200, "{reply:?}");
    reply.body
}

/// Announces `length` bytes, and leaves the sending of them to the caller.
pub async fn begin_request(system: &System, user: &User, method_and_path: &str, length: u64) -> TcpStream {
    let host = system.gateway().trim_start_matches("http://");
    let head = format!(
        "{method_and_path} HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer {}\r\ncontent-length: {length}\r\n\r\n",
        user.token
    );
    let mut connection = TcpStream::connect(host).await.unwrap();
    connection.write_all(head.as_bytes()).await.unwrap();
    connection
}

pub async fn status_on(mut connection: TcpStream) -> String {
    let mut start = [0; "HTTP/1.1 200".len()];
    tokio::io::AsyncReadExt::read_exact(&mut connection, &mut start).await.unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[tokio::test]
async fn an_episode_takes_each_format_and_reads_its_type_and_duration() {
    let system = System::shared().await;
    let (ada, episode) = an_episode(&system, MP3).await;
    for (bytes, content_type, seconds) in [
        (file!("tone.m4a"), "audio/x-m4a", 2),
        (file!("vorbis.ogg"), "audio/ogg", 2),
        (&wav(56_000, 8000), "audio/wav", 7),
        (MP3, "audio/mpeg", 2),
    ] {
        ada.put(&audio_of(&episode))
            .header("content-type", "text/html")
            .body(bytes.to_vec())
            .await
            .expect(200);
        let seen = system.anonymous().get(&format!("/podcasts-svc/episodes/{episode}")).await.expect(200);
        assert_eq!(seen["duration_seconds"], seconds);
        let played = system.anonymous().get(our_path(seen["audio_url"].as_str().unwrap())).await;
        assert_eq!((played.header("content-type"), &*played.body), (content_type, bytes));
    }
}

#[tokio::test]
async fn ranges_and_validators_pass_through_both_proxies() {
    let system = System::shared().await;
    let audio = wav(956, 1000);
    let (listener, path) = (system.anonymous(), audio_of(&an_episode(&system, &audio).await.1));
    for (asked, first, last) in [("0-0", 0, 0), ("0-1", 0, 1), ("500-", 500, 999), ("900-5000", 900, 999)] {
        let reply = listener.get(&path).header("range", &format!("bytes={asked}")).await;
        assert_eq!((reply.status, &*reply.body), (206, &audio[first..=last]));
        assert_eq!(reply.header("content-range"), format!("bytes {first}-{last}/1000"));
        assert_eq!(reply.header("content-length"), reply.body.len().to_string());
    }
    let beyond = listener.get(&path).header("range", "bytes=1000-").await;
    beyond.problem(416);
    assert_eq!(beyond.header("content-range"), "bytes */1000");

    let head = listener.call(reqwest::Method::HEAD, &path).await;
    assert_eq!(
        (head.status, head.header("content-length"), head.header("accept-ranges")),
        (200, "1000", "bytes")
    );
    assert_eq!(listener.get(&path).header("if-none-match", head.header("etag")).await.status, 304);
}

#[tokio::test]
async fn a_refused_upload_says_why_and_keeps_the_old_audio() {
    let system = System::shared().await;
    let (ada, episode) = an_episode(&system, MP3).await;
    let (path, other) = (audio_of(&episode), wav(8000, 8000));

    system.anonymous().put(&path).body(other.clone()).await.problem(401);
    system.sign_up("Eve").await.put(&path).body(other.clone()).await.problem(403);
    ada.put(&audio_of(&ada.id)).body(other).await.problem(404);
    assert!(ada.put(&path).body(JPEG).await.problem(415).contains("MP3"));
    assert!(ada.put(&path).body("").await.problem(422).contains("empty"));
    assert_eq!(
        status_on(begin_request(&system, &ada, &format!("PUT {path}"), (1 << 30) + 1).await).await,
        "413"
    );
    assert_eq!(fetch(&ada, &path).await, MP3);

    ada.delete(&format!("/podcasts-svc/episodes/{episode}")).await.expect(204);
    ada.get(&path).await.problem(404);
}

#[tokio::test]
async fn a_client_that_leaves_in_mid_upload_leaves_nothing_behind() {
    let system = System::exclusive().await;
    let (ada, episode) = an_episode(&system, MP3).await;
    let db = system.database("podcasts");
    let unfinished = async || {
        let recent = "select from media_files where expires_at is not null and key > $1::uuid";
        sqlx::query(recent).bind(&episode).fetch_all(&db).await.unwrap().len()
    };

    let audio = wav(400_000, 8000);
    let mut upload =
        begin_request(&system, &ada, &format!("PUT {}", audio_of(&episode)), audio.len() as u64).await;
    upload.write_all(&audio[..300_000]).await.unwrap();
    eventually(unfinished, |count| *count == 1).await;
    drop(upload);

    eventually(unfinished, |count| *count == 0).await;
    assert_eq!(fetch(&ada, &audio_of(&episode)).await, MP3);
}

#[tokio::test]
async fn a_track_takes_audio_from_its_artist_alone() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let release = ada.publish_release(&ada.create_artist("Ada").await, "Engines", 100, None).await;
    let path = format!("/musician-svc/tracks/{}/audio", id(&release["tracks"][0]));
    ada.get(&path).await.problem(404);
    system.sign_up("Eve").await.put(&path).body(MP3).await.problem(403);

    let stored = ada.put(&path).body(MP3).await.expect(200);
    assert_eq!(stored, json!({ "content_type": "audio/mpeg", "length": MP3.len(), "duration_seconds": 2 }));
    let release = ada.get(&format!("/musician-svc/releases/{}", id(&release))).await.expect(200);
    assert_eq!(release["tracks"][0]["duration_seconds"], 2);
    let part = system.anonymous().get(&path).header("range", "bytes=-100").await;
    assert_eq!((part.status, &*part.body), (206, &MP3[MP3.len() - 100..]));
}

#[tokio::test]
async fn a_cover_must_be_a_picture_from_the_author() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let path = format!("/podcasts-svc/shows/{}/cover", ada.create_show("Night Radio", 0).await);
    system.sign_up("Eve").await.put(&path).body(JPEG).await.problem(403);
    assert!(ada.put(&path).body(MP3).await.problem(415).contains("JPEG or PNG"));
    for (bytes, content_type) in [(JPEG, "image/jpeg"), (file!("red.png"), "image/png")] {
        ada.put(&path).body(bytes).await.expect(200);
        let cover = system.anonymous().get(&path).await;
        assert_eq!((cover.header("content-type"), &*cover.body), (content_type, bytes));
    }
}

#[tokio::test]
async fn the_sample_data_can_be_played() {
    let system = System::shared().await;
    let listener = system.anonymous();
    let track = &listener.list("/tracks?q=Dead Letter Blues").await[0];
    let audio = fetch(&listener, &format!("/musician-svc/tracks/{}/audio", id(track))).await;
    assert!(audio.starts_with(b"RIFF") && audio[44..].iter().any(|byte| *byte != 0));

    let shows = listener.list("/podcasts-svc/shows").await;
    let oldest = shows.last().expect("a sample show");
    for episode in listener.list(&format!("/podcasts-svc/shows/{}/episodes", id(oldest))).await {
        assert!(fetch(&listener, &audio_of(&id(&episode))).await.starts_with(b"RIFF"));
    }
}

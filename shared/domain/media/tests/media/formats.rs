//! A file's type and duration come from its bytes.

use media::{Kind, melody};

use crate::world::{MP3, World, refusal};

const M4A: &[u8] = include_bytes!("files/tone.m4a");
const VORBIS: &[u8] = include_bytes!("files/vorbis.ogg");
const OPUS: &[u8] = include_bytes!("files/opus.ogg");
const JPEG: &[u8] = include_bytes!("files/red.jpg");
const PNG: &[u8] = include_bytes!("files/red.png");

#[tokio::test]
async fn each_format_is_known_by_its_bytes() {
    let world = World::new().await;
    // An ID3 tag of two megabytes, as a file with a large cover has.
    let tagged = [b"ID3\x03\0\0\x01\0\0\0", &*vec![0; 1 << 21], MP3].concat();
    for (kind, bytes, content_type, seconds) in [
        (Kind::Audio, MP3, "audio/mpeg", Some(2)),
        (Kind::Audio, &tagged, "audio/mpeg", Some(2)),
        (Kind::Audio, M4A, "audio/x-m4a", Some(2)),
        (Kind::Audio, include_bytes!("files/fragmented.m4a"), "audio/x-m4a", None),
        (Kind::Audio, VORBIS, "audio/ogg", Some(2)),
        (Kind::Audio, OPUS, "audio/ogg", Some(2)),
        (Kind::Audio, &melody("Night", 3), "audio/wav", Some(3)),
        (Kind::Picture, JPEG, "image/jpeg", None),
        (Kind::Picture, PNG, "image/png", None),
    ] {
        let file = world.upload(kind, bytes.to_vec()).await.unwrap();
        assert_eq!((&*file.content_type, file.duration_seconds), (content_type, seconds));
        assert_eq!(file.length, bytes.len() as i64);
        world.holds_only(bytes).await;
    }
}

#[tokio::test]
async fn anything_else_is_refused_and_the_old_file_stays() {
    let world = World::new().await;
    world.upload(Kind::Audio, MP3).await.unwrap();
    let noise: Vec<u8> = (0..20_000u32)
        .flat_map(|n| *uuid::Uuid::new_v5(&Default::default(), &n.to_le_bytes()).as_bytes())
        .collect();
    let flac = include_bytes!("files/tone.flac");
    for bytes in [b"<html>Not found</html>", JPEG, PNG, flac, &noise, &M4A[..100], &melody("", 0), b"ID3"] {
        let (status, detail) = refusal(world.upload(Kind::Audio, bytes.to_vec()).await);
        assert_eq!(
            (status, &*detail),
            (415, "The file is not MP3, M4A, Ogg or WAV audio, or it is damaged.")
        );
    }
    for bytes in [MP3, b"<svg onload='alert(1)'/>", &PNG[..3]] {
        assert_eq!(refusal(world.upload(Kind::Picture, bytes).await).0, 415);
    }
    assert_eq!(refusal(world.upload(Kind::Audio, ()).await).0, 422);
    world.holds_only(MP3).await;
}

#[tokio::test]
async fn a_damaged_file_is_taken_or_refused_and_never_an_internal_error() {
    let world = World::new().await;
    for whole in [MP3, M4A, VORBIS, OPUS, &melody("Night", 1)] {
        for place in [4, 17, 29, 41, whole.len() - 300] {
            let mut flipped = whole.to_vec();
            flipped[place..place + 4].fill(0xFF);
            for bytes in [flipped, whole[..place].to_vec()] {
                match world.upload(Kind::Audio, bytes).await {
                    Ok(file) => assert!(file.duration_seconds.is_none_or(|seconds| seconds > 0)),
                    refused => assert_eq!(refusal(refused).0, 415),
                }
            }
        }
    }
}

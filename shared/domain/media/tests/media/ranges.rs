//! What players ask for when they seek, resume and revalidate.

use media::{Kind, melody};

use crate::world::{MP3, World};

#[tokio::test]
async fn a_range_is_cut_to_the_file_and_an_odd_one_is_ignored() {
    let world = World::new().await;
    let end = world.upload(Kind::Audio, MP3).await.unwrap().length as usize;
    for (asked, range) in [
        ("5-5", 5..6),
        ("100-", 100..end),
        ("-7", end - 7..end),
        ("-99999", 0..end),
        ("9-18446744073709551615", 9..end),
    ] {
        let reply = world.fetch("GET", &[("range", &format!("bytes={asked}"))]).await;
        assert_eq!(reply.headers["content-range"], format!("bytes {}-{}/{end}", range.start, range.end - 1));
        assert_eq!((reply.status, &*reply.body), (206, &MP3[range]));
    }
    for asked in ["bytes=-0", "bytes=99999-", "bytes=99999-100000"] {
        assert_eq!(world.fetch("GET", &[("range", asked)]).await.status, 416, "{asked}");
    }
    for asked in ["bytes=9-3", "bytes=0-1,5-6", "bytes=-", "bytes=a-b", "seconds=1-2"] {
        let reply = world.fetch("GET", &[("range", asked)]).await;
        assert_eq!((reply.status, &*reply.body), (200, MP3), "{asked}");
    }
}

#[tokio::test]
async fn a_player_never_joins_pieces_of_two_files() {
    let world = World::new().await;
    world.upload(Kind::Audio, MP3).await.unwrap();
    let head = world.fetch("HEAD", &[]).await;
    assert_eq!(head.headers["content-length"], MP3.len().to_string());
    assert!(head.body.is_empty());
    let etag = head.headers["etag"].to_str().unwrap();
    let (resume, revalidate) = ([("range", "bytes=10-"), ("if-range", etag)], [("if-none-match", etag)]);
    assert_eq!(world.fetch("GET", &resume).await.status, 206);
    assert_eq!(world.fetch("GET", &revalidate).await.status, 304);

    let newer = melody("Take two", 1);
    world.upload(Kind::Audio, newer.clone()).await.unwrap();
    for headers in [&resume[..], &revalidate] {
        let reply = world.fetch("GET", headers).await;
        assert_eq!((reply.status, &reply.body), (200, &newer));
    }
}

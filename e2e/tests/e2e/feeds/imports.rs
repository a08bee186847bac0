//! Importing again, importing much, and importing from the command line.

use e2e::{System, User, eventually, id};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::{episodes, export, guids, import, item, rss, send_feed};
use crate::media::{MP3, audio_of, begin_request, publish_with_audio, status_on};

/// Returns how many episodes are new, and how many changed.
async fn import_again(user: &User, show: &str, items: &[String]) -> [Value; 2] {
    let report = send_feed(user, &format!("?show_id={show}"), rss(&items.concat())).await.expect(200);
    ["imported", "updated"].map(|count| report[count].clone())
}

fn column<'a>(episodes: &'a [Value], field: &str) -> Vec<&'a str> {
    episodes.iter().map(|episode| episode[field].as_str().unwrap_or_default()).collect()
}

#[tokio::test]
async fn items_are_told_apart_by_guid_and_audio_and_a_second_import_only_updates() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let mut items = vec![
        item("No guid", 1, "<pubDate>1 May 2026</pubDate>"),
        item("Empty guid", 2, "<guid/>"),
        item("Repeated", 3, "<guid>same</guid>"),
        item("Repeated", 3, "<guid>same</guid>"),
        item("Original", 4, "<guid>shared</guid>"),
        item("Copy", 5, "<guid>shared</guid>"),
    ];
    let (show, report) = import(&ada, rss(&items.concat())).await;
    let first = episodes(&ada, &show).await;
    assert_eq!(column(&first, "title"), ["No guid", "Empty guid", "Repeated", "Original", "Copy"]);
    assert_eq!(column(&first, "guid")[2..], ["same", "shared", &id(&first[4])]);
    assert_eq!((&report["imported"], &report["skipped"][0]["item"]), (&json!(5), &json!(4)));

    assert_eq!(import_again(&ada, &show, &items).await, [0, 0]);
    items[0] = items[0].replace("1 May", "2 May");
    assert_eq!(import_again(&ada, &show, &items).await, [0, 1]);
    assert_eq!(episodes(&ada, &show).await[0]["published_at"], "2026-05-02T00:00:00Z");

    // The host moves some audio. Then a new episode comes first, with the shared guid again.
    items[4..].iter_mut().for_each(|item| *item = item.replace("hive.example", "cdn.example"));
    assert_eq!(import_again(&ada, &show, &items).await, [0, 2]);
    items.insert(0, item("Newest", 6, "<guid>shared</guid><pubDate>3 May 2026</pubDate>"));
    assert_eq!(import_again(&ada, &show, &items).await, [1, 0]);
    let last = episodes(&ada, &show).await;
    for field in ["id", "guid", "title"] {
        assert_eq!(column(&last[1..], field), column(&first, field));
    }
}

#[tokio::test]
async fn an_import_undoes_no_upload_and_no_deletion() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let items = [
        item("Moved here", 1, "<guid>kept</guid><itunes:duration>99</itunes:duration>"),
        item("Gone", 2, ""),
    ];
    let (show, _) = import(&ada, rss(&items.concat())).await;
    let imported = episodes(&ada, &show).await;
    ada.put(&audio_of(&id(&imported[0]))).body(MP3).await.expect(200);
    ada.delete(&format!("/podcasts-svc/episodes/{}", id(&imported[1]))).await.expect(204);
    publish_with_audio(&ada, &show, json!({ "title": "Made here" }), MP3).await;
    let before = export(&system, &show).await;

    assert_eq!(import_again(&ada, &show, &items).await, [0, 0]);
    let own = send_feed(&ada, &format!("?show_id={show}"), before.to_string()).await.expect(200);
    assert_eq!(own["imported"], 0);
    assert_eq!(export(&system, &show).await, before);
    send_feed(&system.sign_up("Eve").await, &format!("?show_id={show}"), rss("")).await.problem(403);
}

#[tokio::test]
async fn five_thousand_episodes_arrive_once_and_notify_nobody() {
    let system = System::shared().await;
    let (ada, bob) = (system.sign_up("Ada").await, system.sign_up("Bob").await);
    let show = ada.create_show("Bee Lines", 0).await;
    bob.follow("shows", &show).await;
    let notes = format!("<description>{}</description>", "Buzz. ".repeat(50));
    let items: Vec<_> = (0..5000).map(|n| item("Daily", n, &format!("<guid>{n}</guid>{notes}"))).collect();

    let (one, other) = tokio::join!(import_again(&ada, &show, &items), import_again(&ada, &show, &items));
    assert_eq!(one[0].as_u64().unwrap() + other[0].as_u64().unwrap(), 5000);
    assert_eq!(guids(&export(&system, &show).await), (0..5000).map(|n| n.to_string()).collect::<Vec<_>>());

    // A show's events keep their order, so any from the import would come before this one.
    let news = ada.publish_episode(&show, "Back again").await;
    let heard = eventually(|| bob.notifications(), |heard| !heard.is_empty()).await;
    assert_eq!(column(&heard, "subject_id"), [news]);
}

#[tokio::test]
async fn a_feed_over_fifty_megabytes_is_refused_unread() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let request = begin_request(&system, &ada, "POST /podcasts-svc/imports", (50 << 20) + 1).await;
    assert_eq!(status_on(request).await, "413");
}

#[tokio::test]
async fn the_command_downloads_the_feed_and_nothing_that_it_links_to() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let host = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = format!("http://{}", host.local_addr().unwrap());
    let links = r#"<itunes:image href="https://hive.example/cover.jpg"/>"#.to_owned() + &item("First", 1, "");
    let feed = rss(&(links + "<item><title>Silent</title></item>")).replace("https://hive.example", &site);
    let serve_once = async {
        let mut connection = BufReader::new(host.accept().await.unwrap().0).lines();
        while !connection.next_line().await.unwrap().unwrap().is_empty() {}
        let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{feed}", feed.len());
        connection.get_mut().write_all(reply.as_bytes()).await.unwrap();
    };

    let as_ada = ["--email", &ada.email, "--password", User::PASSWORD];
    let url = format!("{site}/feed");
    let from_url = [&["import", &url][..], &as_ada].concat();
    let (printed, ()) = tokio::join!(system.pymusic(&from_url), serve_once);
    assert!(printed.contains("1 new, 0 updated, 1 skipped") && printed.contains("Silent"), "{printed}");
    let show = printed.lines().find_map(|line| line.strip_prefix("Show")).unwrap().trim();
    assert_eq!(export(&system, show).await.itunes_ext.unwrap().image.unwrap(), format!("{site}/cover.jpg"));
    assert!(futures::FutureExt::now_or_never(host.accept()).is_none(), "something else was fetched");

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, feed.replace("First", "Renamed")).unwrap();
    let from_file = ["import", file.path().to_str().unwrap(), "--show", show];
    assert!(system.pymusic(&[&from_file[..], &as_ada].concat()).await.contains("0 new, 1 updated"));
    let as_admin = system.try_pymusic(&from_file).await;
    assert!(String::from_utf8_lossy(&as_admin.stderr).contains("belongs to someone else"));
}

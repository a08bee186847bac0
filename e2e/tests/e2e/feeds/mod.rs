//! A show's feed, as a podcast app reads it, and the import of feeds from elsewhere.

mod habits;
mod imports;

use chrono::DateTime;
use e2e::{Reply, System, User};
use rss::Channel;
use serde_json::{Value, json};

use crate::media::{JPEG, MP3, our_path, publish_with_audio, wav};

/// A document with these elements in its channel.
fn rss(channel: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <rss version=\"2.0\" xmlns:itunes=\"http://www.itunes.com/dtds/podcast-1.0.dtd\">\n\
         <channel><title>Bee Lines</title><link>https://hive.example/</link>\n{channel}</channel></rss>"
    )
}

/// An item with this title and these elements, whose audio is `https://hive.example/FILE.mp3`.
fn item(title: &str, file: impl std::fmt::Display, elements: &str) -> String {
    let audio =
        format!(r#"<enclosure url="https://hive.example/{file}.mp3" length="4096" type="audio/mpeg"/>"#);
    format!("<item><title>{title}</title>{elements}{audio}</item>\n")
}

async fn send_feed(user: &User, query: &str, feed: impl Into<Vec<u8>>) -> Reply {
    user.call(reqwest::Method::POST, &format!("/podcasts-svc/imports{query}")).body(feed.into()).await
}

/// Imports a new show, and returns its id with the report.
async fn import(user: &User, feed: impl Into<Vec<u8>>) -> (String, Value) {
    let report = send_feed(user, "", feed).await.expect(201);
    (report["show_id"].as_str().unwrap().to_owned(), report)
}

async fn episodes(user: &User, show: &str) -> Vec<Value> {
    user.list(&format!("/podcasts-svc/shows/{show}/episodes")).await
}

async fn export(system: &System, show: &str) -> Channel {
    let reply = system.anonymous().get(&format!("/podcasts-svc/shows/{show}/feed.xml")).await;
    assert_eq!((reply.status, reply.header("content-type")), (200, "application/rss+xml; charset=utf-8"));
    Channel::read_from(&*reply.body).unwrap()
}

fn guids(feed: &Channel) -> Vec<&str> {
    feed.items.iter().map(|item| item.guid().unwrap().value()).collect()
}

#[tokio::test]
async fn a_feed_has_what_apple_requires_and_its_links_work_with_no_token() {
    let system = System::shared().await;
    let (ada, app) = (system.sign_up("Ada").await, system.anonymous());
    let (show, audio) = (ada.create_show("Night Radio", 0).await, wav(37_250, 10));
    publish_with_audio(&ada, &show, json!({ "title": "Pilot" }), &audio).await;
    ada.publish_episode(&show, "Not recorded yet").await;

    let feed = export(&system, &show).await;
    let itunes = feed.itunes_ext().unwrap();
    assert_eq!(
        (feed.title(), feed.description(), feed.language()),
        ("Night Radio", "Night Radio", Some("en"))
    );
    assert_eq!((itunes.categories[0].text(), itunes.explicit()), ("Music", Some("false")));
    assert!(itunes.image().unwrap().ends_with(".png"));
    let cover = app.get(our_path(itunes.image().unwrap())).await;
    assert_eq!(cover.body[16..24], [1400u32.to_be_bytes(); 2].concat(), "the width and the height");

    let [episode] = feed.items() else { panic!("only an episode with audio is listed") };
    DateTime::parse_from_rfc2822(episode.pub_date().unwrap()).unwrap();
    assert_eq!(episode.itunes_ext().unwrap().duration(), Some("3725"));
    let enclosure = episode.enclosure().unwrap();
    assert_eq!((enclosure.length(), enclosure.mime_type()), (&*audio.len().to_string(), "audio/wav"));
    assert!(enclosure.url.ends_with(".wav"));
    assert_eq!(app.get(our_path(&enclosure.url)).await.body, audio);

    let path = format!("/podcasts-svc/shows/{show}/feed.xml");
    let etag = app.get(&path).await.header("etag").to_owned();
    assert_eq!(app.get(&path).header("if-none-match", &etag).await.status, 304);
    ada.put(&format!("/podcasts-svc/shows/{show}/cover")).body(JPEG).await.expect(200);
    assert_eq!(app.get(&path).header("if-none-match", &etag).await.status, 200);
    let cover = export(&system, &show).await.itunes_ext.unwrap().image.unwrap();
    assert!(cover.ends_with(".jpg"));
    assert_eq!(app.get(our_path(&cover)).await.body, JPEG);
}

#[tokio::test]
async fn text_is_escaped_once_and_survives_a_move_to_another_show() {
    const TEXT: &str = "R&B <live> \"quoted\" 'twice' ]]> 🎷";
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let texts = json!({ "title": TEXT, "description": format!("{TEXT}\u{FFFF}") });
    let show = e2e::id(&ada.post("/podcasts-svc/shows", texts.clone()).await.expect(201));
    publish_with_audio(&ada, &show, texts, MP3).await;
    let listing = format!("/podcasts-svc/shows/{show}/listing");
    ada.patch(&listing, json!({ "category": "Record\u{1E}separator" })).await.problem(422);
    ada.patch(&listing, json!({ "language": "Portuguese" })).await.problem(422);
    system.sign_up("Eve").await.patch(&listing, json!({ "explicit": true })).await.problem(403);
    ada.patch(&listing, json!({ "category": TEXT, "author": TEXT })).await.expect(200);
    ada.patch(&listing, json!({ "language": "pt_BR", "explicit": true })).await.expect(200);

    let (copy, _) = import(&ada, ada.get(&format!("/podcasts-svc/shows/{show}/feed.xml")).await.body).await;
    for feed in [export(&system, &show).await, export(&system, &copy).await] {
        let (itunes, episode) = (feed.itunes_ext().unwrap(), &feed.items[0]);
        assert_eq!([feed.title(), feed.description(), itunes.categories[0].text()], [TEXT; 3]);
        assert_eq!([itunes.author(), episode.title(), episode.description()], [Some(TEXT); 3]);
        assert_eq!((feed.language(), itunes.explicit()), (Some("pt-br"), Some("true")));
    }
}

#[tokio::test]
async fn a_feed_gives_no_premium_audio_away() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let (show, _) =
        import(&ada, rss(&(item("Secret", "secret", "") + &item("Open", "open", "<guid>open</guid>")))).await;
    let secret = e2e::id(&episodes(&ada, &show).await[0]);
    ada.patch(&format!("/podcasts-svc/episodes/{secret}"), json!({ "premium": true })).await.expect(200);
    publish_with_audio(&ada, &show, json!({ "title": "Bonus", "premium": true }), MP3).await;

    assert_eq!(guids(&export(&system, &show).await), ["open"]);
    for path in
        [format!("shows/{show}/episodes"), format!("episodes/{secret}"), format!("episodes/{secret}/audio")]
    {
        let reply = system.anonymous().get(&format!("/podcasts-svc/{path}")).await;
        assert!(!(reply.text() + reply.header("location")).contains("secret.mp3"), "{path}: {reply:?}");
    }
    let for_the_author = ada.get(&format!("/podcasts-svc/episodes/{secret}/audio")).await;
    assert_eq!(
        (for_the_author.status, for_the_author.header("location")),
        (307, "https://hive.example/secret.mp3")
    );
}

mod crashes {
    use e2e::eventually;

    use super::*;

    #[tokio::test]
    async fn guids_outlive_a_rename_a_new_address_and_a_move_to_the_monolith_and_back() {
        let system = System::exclusive().await;
        let (ada, admin) = (system.sign_up("Ada").await, system.admin().await);
        let (show, _) = import(&ada, rss(&item("Imported", 1, "<guid>bee-1</guid>"))).await;
        let first = publish_with_audio(&ada, &show, json!({ "title": "Twin" }), MP3).await;
        let second = publish_with_audio(&ada, &show, json!({ "title": "Twin" }), MP3).await;
        assert_eq!(guids(&export(&system, &show).await), [&second, &first, "bee-1"]);

        let move_to = async |phase: &str| {
            let ask = || admin.put("/admin/strangler/podcasts").json(json!({ "phase": phase })).into_future();
            eventually(ask, |reply| reply.status == 200).await;
        };
        move_to("legacy").await;
        let renamed =
            ada.patch(&format!("/podcasts-svc/episodes/{first}"), json!({ "title": "Elder" })).await;
        let upload = ada.put(&crate::media::audio_of(&first)).body(MP3).await;
        let imported = send_feed(&ada, "", rss("")).await;
        move_to("service").await;
        renamed.expect(200);
        upload.problem(409);
        imported.problem(409);

        system.kill("podcasts").await;
        system.pymusic(&["start", "podcasts", "--set", "PYMUSIC_PUBLIC_URL=https://radio.example"]).await;
        let path = format!("/podcasts-svc/shows/{show}/feed.xml");
        let feed = eventually(|| ada.get(&path).into_future(), |reply| reply.status == 200).await;
        system.kill("podcasts").await;
        system.start("podcasts").await;

        let feed = Channel::read_from(&*feed.body).unwrap();
        assert_eq!(guids(&feed), [&second, &first, "bee-1"]);
        assert_eq!(feed.items[1].title(), Some("Elder"));
        assert!(feed.items[1].enclosure().unwrap().url.starts_with("https://radio.example/podcasts-svc/"));
    }
}

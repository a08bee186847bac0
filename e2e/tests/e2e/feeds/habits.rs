//! The ways in which real feeds bend the format.

use e2e::System;
use serde_json::{Value, json};

use super::{episodes, import, item, rss, send_feed};

/// Imports an item for each case, with its text in `element`, and compares the episode's `field`.
async fn check(element: &str, field: &str, cases: &[(&str, Value)]) {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let numbered = cases.iter().enumerate();
    let items =
        numbered.map(|(n, (text, _))| item("", n, &format!("<guid>{n}</guid><{element}>{text}</{element}>")));
    let (show, _) = import(&ada, rss(&items.collect::<String>())).await;
    let episodes = episodes(&ada, &show).await;
    assert_eq!(episodes.len(), cases.len());
    for episode in episodes {
        let (text, expected) = &cases[episode["guid"].as_str().unwrap().parse::<usize>().unwrap()];
        assert_eq!(episode[field], *expected, "{text}");
    }
}

#[tokio::test]
async fn dates_are_read_in_many_spellings_and_never_guessed() {
    let afternoon = [
        "Tue, 08 Sep 2026 14:30:00 +0000",
        "Sun, 8 Sep 2026 14:30:00 utc",
        "Tuesday, 8 September 2026 10:30 EDT",
        "Tues, 08 Sept 2026 16:30:00 CEST",
        "08 Sep 26 20:00:00 +05:30",
        "Tue, 08 Sep 2026 11:00:00 -0330 (NST)",
        "Tue Sep 08 2026 17:30:00 GMT+0300",
        "September 8, 2026 2:30 PM",
        "Tue Sep  8 14:30:00 2026",
        "2026-09-08T14:30:00.000Z",
        "2026-09-08 09:30:00-05",
        "\n  2026-09-08T14:30\n",
    ];
    let unknown =
        ["", "last week", "08/09/2026", "08-09-26", "31 Feb 2026", "8 Sep 2026 14:30 IST", "0001-01-01"];
    let mut cases = Vec::from(afternoon.map(|text| (text, json!("2026-09-08T14:30:00Z"))));
    cases.extend(unknown.map(|text| (text, Value::Null)));
    cases.push(("Sat, 12 Mar 1960 06:00:00 GMT", json!("1960-03-12T06:00:00Z")));
    cases.push(("2026-09-08", json!("2026-09-08T00:00:00Z")));
    check("pubDate", "published_at", &cases).await;
}

#[tokio::test]
async fn durations_are_seconds_or_clock_times() {
    let known =
        ["3725", "3725.0", "62:05", "1:02:05", " 01:2:5 ", "1:02:04.8"].map(|text| (text, json!(3725)));
    let unknown = ["n/a", "", "0", "-5", "1e3", "NaN", "1:2:3:4", "45 min", "99999999999999999999999"];
    check(
        "itunes:duration",
        "duration_seconds",
        &[&known[..], &unknown.map(|text| (text, Value::Null))].concat(),
    )
    .await;
}

#[tokio::test]
async fn titles_keep_their_ampersands_and_lose_their_control_characters() {
    let long = "ы".repeat(400);
    let cases = [
        ("Wax & honey; R&D", "Wax & honey; R&D"),
        ("Wax&nbsp;&amp;&#32;honey&hellip; &#x1F41D;", "Wax\u{A0}& honey… 🐝"),
        ("The queen&#146;s &unknown; &amp;amp;", "The queen’s &unknown; &amp;"),
        ("<![CDATA[Drones & <workers>]]>", "Drones & <workers>"),
        ("A <b>bold</b>\r\n      swarm", "A bold swarm"),
        ("Nul\0 and \u{1E}others&#27;", "Nul and others"),
        ("", "Untitled episode"),
        (&long, &long[..600]),
    ];
    check("title", "title", &cases.map(|(text, title)| (text, json!(title)))).await;
}

#[tokio::test]
async fn notes_become_plain_text_that_keeps_its_links() {
    let cases = [
        (
            "<![CDATA[<p>Our <a href='https://hive.example/?a=1&amp;b=2'>hives</a>.</p><script>alert('</p>')</script>\
             <ul><li>One<li>Two &lt;3</ul>]]>",
            "Our hives (https://hive.example/?a=1&b=2).\n\n- One\n- Two <3",
        ),
        ("&lt;b&gt;Escaped&lt;/b&gt;&lt;br&gt;once", "Escaped\nonce"),
        ("<p>Not <a href=\"javascript:go()\">escaped</a><br/>at all</p>", "Not escaped\nat all"),
        ("Plain &lt;live&gt; text,\r\non two lines", "Plain <live> text,\non two lines"),
    ];
    check("description", "description", &cases.map(|(text, plain)| (text, json!(plain)))).await;
}

#[tokio::test]
async fn the_audio_is_found_among_enclosures_and_other_items_are_reported() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let items = [
        r#"<enclosure url="https://hive.example/a.png" type="image/png"/><enclosure url="https://hive.example/a.m4a"/>"#,
        r#"<enclosure url=" https://hive.example/get?id=1&copy=2&amp;b=3 " length="" type=""/>"#,
        r#"<enclosure url="/my show.mp3" length="-1" type="application/octet-stream"></enclosure>"#,
        r#"<media:content url="https://hive.example/d.ogg"/>"#,
        "<title>A blog post</title>",
        r#"<enclosure url="https://hive.example/film.mp4" type="video/mp4"/>"#,
        r#"<enclosure url="javascript:play()" type="audio/mpeg"/>"#,
    ];
    let (show, report) =
        import(&ada, rss(&items.map(|inside| format!("<item>{inside}</item>")).concat())).await;

    let links: Vec<_> =
        episodes(&ada, &show).await.iter().map(|episode| episode["audio_url"].clone()).collect();
    let expected = ["a.m4a", "get?id=1&copy=2&b=3", "my%20show.mp3", "d.ogg"];
    assert_eq!(links, expected.map(|file| json!(format!("https://hive.example/{file}"))));
    assert_eq!(
        report["skipped"][0],
        json!({ "item": 5, "title": "A blog post", "reason": "It has no audio." })
    );
    assert_eq!((&report["imported"], report["skipped"].as_array().unwrap().len()), (&json!(4), 3));
}

#[tokio::test]
async fn encodings_and_namespaces_make_no_difference() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let plain = rss(&item("Miel d'été", 1, "<itunes:duration>90</itunes:duration>"));
    let utf_16 = format!("\u{FEFF}{}", plain.replace("UTF-8", "UTF-16"));
    let feeds: [Vec<u8>; 7] = [
        format!("\u{FEFF}\r\n{}", plain.replace('\n', "\r\n")).into(),
        utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        utf_16.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        plain.replace("UTF-8", "utf-16").into(),
        format!("\n{}", plain.replace("UTF-8", "ISO-8859-1")).chars().map(|char| char as u8).collect(),
        plain.replace("http://www.itunes.com/dtds", "https://www.itunes.com/DTDs").into(),
        plain.replace("itunes:", "apple:").replace(":itunes", ":apple").into(),
    ];
    for feed in feeds {
        let episode = &episodes(&ada, &import(&ada, feed).await.0).await[0];
        assert_eq!((&episode["title"], &episode["duration_seconds"]), (&json!("Miel d'été"), &json!(90)));
    }
}

#[tokio::test]
async fn a_document_that_cannot_be_read_is_refused_with_its_cause_and_stores_nothing() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let whole = rss(&(item("Miel d'été", 1, "") + &item("Second", 2, "<x><![CDATA[y]]></x>")));
    let mut feeds: Vec<(Vec<u8>, &str)> = vec![
        ("".into(), "not an RSS feed"),
        (r#"{"title": "Bee Lines"}"#.into(), "not an RSS feed"),
        ("<!DOCTYPE html><html lang=en><p>Listen here".into(), "web page"),
        (r#"<feed xmlns="http://www.w3.org/2005/Atom"></feed>"#.into(), "Atom"),
        (whole.chars().map(|char| char as u8).collect(), "not UTF-8"),
        (whole.replacen("</item>", "", 1).into(), "line 5"),
        (whole.replace("Second</title>", "Second</name>").into(), "line 5"),
        (whole.replace("Bee Lines", "").into(), "no title"),
        (rss(&"<item/>".repeat(20_001)).into(), "more than 20000"),
    ];
    let ends = (whole.find("Second").unwrap()..whole.len()).step_by(5);
    feeds.extend(ends.map(|end| (whole[..end].into(), "ends early")));
    for (feed, cause) in feeds {
        let detail = send_feed(&ada, "", feed).await.problem(422);
        assert!(detail.contains(cause), "{detail} does not say {cause}");
    }
    let shows = sqlx::query("select from shows where author_id = $1::uuid").bind(&ada.id);
    assert_eq!(shows.fetch_all(&system.database("podcasts")).await.unwrap().len(), 0);
}

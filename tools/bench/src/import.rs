//! Importing a feed of 5,000 episodes through the gateway. Its peer is the two seconds that we promise.

use std::time::Instant;

use anyhow::{Result, ensure};
use e2e::System;
use reqwest::Method;

use crate::frame::{Bench, Runs};
use crate::report::Row;

const EPISODES: usize = 5000;
const PROMISED_MILLISECONDS: f64 = 2000.0;

#[derive(Clone, Copy, Debug)]
enum Side {
    NewShow,
    SameFeedAgain,
}

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let system = System::private(&["--no-demo"], &[]).await;
    let (author, feed, mut query) = (system.sign_up("Ada").await, feed(), String::new());
    eprintln!("The feed has {:.1} MB", feed.len() as f64 / 1e6);

    let measure = async |side| {
        let (path, expected) = match side {
            Side::NewShow => ("/podcasts-svc/imports".to_owned(), EPISODES),
            Side::SameFeedAgain => (format!("/podcasts-svc/imports?{query}"), 0),
        };
        let call = author.call(Method::POST, &path).body(feed.clone());
        let started = Instant::now();
        let reply = call.await;
        let milliseconds = started.elapsed().as_secs_f64() * 1000.0;

        let report = reply.json();
        ensure!(report["imported"] == expected && report["updated"] == 0, "the import gave {reply:?}");
        let show = report["show_id"].as_str().unwrap_or_default();
        ensure!(author.list(&format!("/podcasts-svc/shows/{show}/episodes")).await.len() == EPISODES);
        query = format!("show_id={show}");
        Ok(milliseconds)
    };
    let [new, again] = bench.alternate("ms", [Side::NewShow, Side::SameFeedAgain], measure).await?;
    let promised = Runs(vec![PROMISED_MILLISECONDS; new.0.len()]);
    let row = |name, runs| Row::less_is_better(name, runs, &promised).target(1.0);
    Ok(vec![row("ms to import 5,000 episodes", &new), row("ms to import the same feed again", &again)])
}

/// Each episode has about a kilobyte of notes in HTML, as real ones do.
fn feed() -> String {
    let item = |n| {
        let note = |topic| {
            format!(
                r#"<p>Part {topic} of episode {n} &mdash; with <a href="https://hive.example/{n}/{topic}">a link</a> and a <b>few</b> more words.</p>"#
            )
        };
        let notes: String = (0..8).map(note).collect();
        format!(
            r#"<item><title>Episode {n}: wax &amp; honey</title><guid>bee-{n}</guid>
            <pubDate>{} Mar {} 09:00:00 GMT</pubDate><itunes:duration>1:02:05</itunes:duration>
            <description><![CDATA[{notes}]]></description>
            <enclosure url="https://hive.example/{n}.mp3" length="59600000" type="audio/mpeg"/></item>"#,
            1 + n % 28,
            2026 - n / 250,
        )
    };
    let items: String = (0..EPISODES).map(item).collect();
    let itunes = "http://www.itunes.com/dtds/podcast-1.0.dtd";
    format!(
        r#"<rss version="2.0" xmlns:itunes="{itunes}"><channel><title>Bee Lines</title>{items}</channel></rss>"#
    )
}

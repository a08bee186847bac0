//! The calls in tools/bench/api/calls.txt, sent at a fixed rate.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use reqwest::{Method, RequestBuilder};
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::site::{Site, id_of};
use crate::frame::Runs;

const AUDIO: &[u8] = include_bytes!("../../../../shared/domain/media/tests/media/files/tone.mp3");
const PICTURE: &[u8] = include_bytes!("../../../../services/podcasts/assets/cover.png");
/// In February 2025, and the rows fill that year.
const DEEP_CURSOR: &str = "1738800000000000_00000000000000000000000000000000";
/// Between the starts of two calls, whether or not the first has ended.
const GAP: Duration = Duration::from_millis(5);
/// For calls that hash a password, which would only queue at the other rate.
const HASHING_GAP: Duration = Duration::from_millis(40);

pub struct Case {
    method: Method,
    path: &'static str,
    body: &'static str,
}

impl Case {
    pub fn all() -> Result<Vec<Self>> {
        let lines = include_str!("../../api/calls.txt").lines();
        let parse = |line: &'static str| {
            let (method, rest) = line.split_once(' ').with_context(|| format!("no path in `{line}`"))?;
            let (path, body) = rest.split_once(' ').unwrap_or((rest, ""));
            Ok(Self { method: method.parse()?, path, body })
        };
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(parse).collect()
    }

    /// Every case makes as many calls, so its nth can use what an earlier case's nth has made.
    pub async fn warm_up(&self, site: &mut Site, calls: usize) -> Result<()> {
        site.turn = 0;
        self.median_milliseconds(site, calls).await.map(drop)
    }

    pub async fn median_milliseconds(&self, site: &mut Site, calls: usize) -> Result<f64> {
        let turns = site.turn..site.turn + calls;
        site.turn = turns.end;
        site.replies.resize(site.replies.len().max(turns.end), Map::new());

        let (started, gap) = (Instant::now(), if self.body.contains("password") { HASHING_GAP } else { GAP });
        let requests = turns.clone().map(|turn| self.request(site, turn));
        let timed = requests.zip(0..).map(async |(request, place)| {
            sleep_until(started + gap * place).await;
            self.send(request).await
        });
        let (times, bodies): (Vec<_>, Vec<_>) = try_join_all(timed).await?.into_iter().unzip();

        for (fields, body) in site.replies[turns].iter_mut().zip(bodies) {
            if let (&Method::POST, Ok(Value::Object(reply))) = (&self.method, serde_json::from_slice(&body)) {
                fields.extend(reply);
            }
        }
        Ok(Runs(times).median())
    }

    fn request(&self, site: &Site, turn: usize) -> RequestBuilder {
        let fill = |text: &str| {
            let mut text = (text.replace("{1}", &id_of(1)).replace("{2}", &id_of(2)))
                .replace("{next}", &id_of(2 + turn))
                .replace("{new}", &Uuid::new_v4().to_string())
                .replace("{deep}", DEEP_CURSOR)
                .replace("{password}", site.system.about["admin"]["password"].as_str().unwrap_or_default());
            for (field, value) in &site.replies[turn] {
                text = text.replace(&format!("{{{field}}}"), value.as_str().unwrap_or_default());
            }
            text
        };
        // One user may have only a few streams.
        let caller = if self.is_stream() { turn % site.people.len() } else { 0 };
        let call = site.people[caller].call(self.method.clone(), &fill(self.path));
        let call = match self.body {
            "" => call,
            "AUDIO" => call.body(AUDIO),
            "PICTURE" => call.body(PICTURE),
            text => call.header("content-type", "application/json").body(fill(text)),
        };
        call.key(&Uuid::new_v4().to_string()).into_request()
    }

    /// A stream is timed to its headers, and any other reply to its end.
    async fn send(&self, request: RequestBuilder) -> Result<(f64, Vec<u8>)> {
        let started = Instant::now();
        let response = request.send().await?;
        let status = response.status();
        let body = if self.is_stream() { Vec::new() } else { response.bytes().await?.into() };
        ensure!(status.is_success(), "{self} got {status}: {}", String::from_utf8_lossy(&body));
        Ok((started.elapsed().as_secs_f64() * 1000.0, body))
    }

    fn is_stream(&self) -> bool {
        self.path.ends_with("/stream")
    }

    fn calls(&self, method: &str, pattern: &str) -> bool {
        let ours: Vec<_> = self.path.split('?').next().unwrap_or_default().split('/').collect();
        let same = |(theirs, ours): (&str, &&str)| theirs == *ours || theirs.starts_with('{');
        self.method.as_str().eq_ignore_ascii_case(method)
            && pattern.split('/').count() == ours.len()
            && pattern.split('/').zip(&ours).all(same)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.method, self.path)
    }
}

/// So that a new endpoint is not forgotten.
pub async fn name_the_unmeasured(site: &Site, cases: &[Case]) {
    let document = site.people[0].get("/openapi.json").await.expect(200);
    let paths = document["paths"].as_object().into_iter().flatten();
    for (path, methods) in paths.filter(|(path, _)| !path.starts_with("/admin")) {
        for (method, _) in methods.as_object().into_iter().flatten() {
            if !cases.iter().any(|case| case.calls(method, path)) {
                println!("Not measured, because calls.txt lacks it: {method} {path}");
            }
        }
    }
}

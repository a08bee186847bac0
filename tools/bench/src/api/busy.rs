//! The busiest endpoints at their services, beside pgbench running the SQL in tools/bench/api/busy.
//!
//! wrk, the service and the database share the machine. The service that publishes also pays for its relay and Kafka.

use std::fs;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::site::Site;
use crate::frame::Bench;
use crate::pgbench::{self, Side};
use crate::report::Row;

/// As many as a service's pool has.
const CLIENTS: usize = 12;
/// Enough to keep that pool busy.
const CONNECTIONS: usize = 32;
const READ_TARGET: f64 = 0.4;
const WRITE_TARGET: f64 = 0.8;

struct Endpoint {
    /// CALLER stands for the caller's id, here and in the SQL. It is also the id of their show, and of an episode.
    path: &'static str,
    /// Empty for a GET.
    post: &'static str,
    sql: &'static str,
}

const SERVICES: [(&str, &[Endpoint]); 3] = [
    (
        "monolith",
        &[
            Endpoint { path: "/history", post: "", sql: include_str!("../../api/busy/history.sql") },
            Endpoint {
                path: "/playlists",
                post: r#"{"name":"Rain"}"#,
                sql: include_str!("../../api/busy/playlist.sql"),
            },
        ],
    ),
    ("payments", &[Endpoint { path: "/wallet", post: "", sql: include_str!("../../api/busy/wallet.sql") }]),
    (
        "podcasts",
        &[
            Endpoint { path: "/episodes/CALLER", post: "", sql: include_str!("../../api/busy/episode.sql") },
            Endpoint {
                path: "/shows/CALLER/episodes",
                post: r#"{"title":"Pilot"}"#,
                sql: include_str!("../../api/busy/publish.sql"),
            },
        ],
    ),
];

pub async fn beside_pgbench(bench: &Bench, site: &Site) -> Result<Vec<Row>> {
    fs::write(bench.folder.join("load.lua"), include_str!("../../api/load.lua"))?;
    let twin = sqlx::raw_sql("create table bare_outbox (like outbox including all)");
    twin.execute(&site.system.database("podcasts")).await?;
    // Those who consume what podcasts writes are stopped by its turn, because pgbench gives them nothing to do.
    site.system.stop("notifications").await;
    let (callers, seconds) = (site.users / 10, bench.seconds.div_ceil(3));

    let mut rows = Vec::new();
    for (service, endpoints) in SERVICES {
        let database = site.system.about["databases"][service].as_str().unwrap_or_default();
        for endpoint in endpoints {
            let sql = endpoint.sql.replace("CALLER", "lpad(:caller::text, 32, '0')::uuid");
            let script = format!("\\set caller random(2, {callers})\n\\set rows 51\n{sql}");
            let measure = async |side| match side {
                Side::Ours => endpoint.rate(bench, site, service, callers, seconds).await,
                Side::Pgbench => pgbench::rate(database, &bench.folder, &script, CLIENTS, seconds).await,
            };
            let what =
                format!("{} {} at {service}", endpoint.method(), endpoint.path.replace("CALLER", "{id}"));
            let [ours, peer] = bench.alternate(&what, [Side::Ours, Side::Pgbench], measure).await?;
            let row = Row::more_is_better(&format!("calls a second, beside pgbench: {what}"), &ours, &peer);
            rows.push(row.target(if endpoint.post.is_empty() { READ_TARGET } else { WRITE_TARGET }));
        }
        site.system.stop(service).await;
    }
    Ok(rows)
}

impl Endpoint {
    fn method(&self) -> &'static str {
        if self.post.is_empty() { "GET" } else { "POST" }
    }

    async fn rate(
        &self,
        bench: &Bench,
        site: &Site,
        service: &str,
        callers: u32,
        seconds: u64,
    ) -> Result<f64> {
        let about = &site.system.about;
        let [address, token] = [&about["public"][service][0], &about["gateway_token"]]
            .map(|text| text.as_str().unwrap_or_default());
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", "--timeout=30s", "-sload.lua"]);
        wrk.args([format!("-c{CONNECTIONS}"), format!("-d{seconds}s")]);
        wrk.args([&format!("-Hx-gateway-token: {token}"), "-Hcontent-type: application/json"]);
        wrk.args([&format!("{address}{}", self.path), "--", self.method(), self.post, &callers.to_string()]);
        let output = wrk.current_dir(&bench.folder).output().await.context("cannot run wrk")?;

        let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        let has_failures = report.contains("Non-2xx") || report.contains("errors");
        ensure!(!has_failures, "some replies were wrong:\n{report}");
        let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
        Ok(rate.with_context(|| format!("wrk failed: {report}"))?.trim().parse()?)
    }
}

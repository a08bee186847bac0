//! Orders through the real musician, payments and library, beside pgbench running their transactions.
//!
//! Our side also pays for its HTTP calls, its relays, Kafka and the statistics. pgbench has only the SQL.

mod shop;

use anyhow::Result;

use self::shop::{BUYERS, Shop};
use crate::frame::Bench;
use crate::pgbench::{self, Side};
use crate::report::Row;

/// As many connections as a service's pool has.
const CLIENTS: usize = 12;
const SCRIPTS: [(&str, &str); 3] = [
    ("musician", include_str!("../saga/musician.sql")),
    ("payments", include_str!("../saga/payments.sql")),
    ("monolith", include_str!("../saga/monolith.sql")),
];

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let shop = Shop::open().await;
    let bare = Bare::copy_of(&shop, bench).await?;
    shop.orders_a_second(1, false).await?;
    let sides = [Side::Ours, Side::Pgbench];

    let mut rows = Vec::new();
    for (what, limited) in
        [("orders a second", false), ("orders a second, all for one limited edition", true)]
    {
        let measure = async |side| match side {
            Side::Ours => shop.orders_a_second(bench.seconds, limited).await,
            Side::Pgbench => Ok(1.0 / bare.seconds_an_order(CLIENTS, limited).await?),
        };
        let [ours, peer] = bench.alternate(what, sides, measure).await?;
        let row = Row::more_is_better(&format!("{what}, beside pgbench"), &ours, &peer);
        rows.push(if limited { row } else { row.target(0.5) });
    }

    let measure = async |side| match side {
        Side::Ours => {
            let waits = shop.milliseconds_to_outcome(bench.seconds).await?;
            eprintln!("order to outcome: p99 {:.1} ms", waits.percentile(99));
            Ok(waits.median())
        }
        Side::Pgbench => Ok(1000.0 * bare.seconds_an_order(1, true).await?),
    };
    let [ours, peer] = bench.alternate("order to outcome", sides, measure).await?;
    rows.push(Row::less_is_better("ms from order to outcome, beside one pgbench client", &ours, &peer));
    Ok(rows)
}

/// Copies of the three databases, so that no service acts on pgbench's rows.
struct Bare<'a> {
    bench: &'a Bench,
    server: url::Url,
    release: String,
}

impl<'a> Bare<'a> {
    async fn copy_of(shop: &Shop, bench: &'a Bench) -> Result<Self> {
        let release = shop.publish(Some(1_000_000_000)).await;
        let server: url::Url = serde_json::from_value(shop.system.about["postgres"].clone())?;
        let superuser = sqlx::PgPool::connect(server.as_str()).await?;
        for (service, _) in SCRIPTS {
            let original = shop.system.database(service).connect_options();
            let template = original.get_database().unwrap_or(service);
            let copy = format!("create database bare_{service} template {template}");
            shop.system.stop(service).await;
            sqlx::raw_sql(sqlx::AssertSqlSafe(copy)).execute(&superuser).await?;
            shop.system.start(service).await;
        }
        Ok(Self { bench, server, release })
    }

    /// The three databases share the machine, so their times add up.
    async fn seconds_an_order(&self, clients: usize, limited: bool) -> Result<f64> {
        let mut seconds = 0.0;
        for (service, script) in SCRIPTS {
            let sql = script.replace("RELEASE", &self.release);
            let script = format!("\\set buyers {BUYERS}\n\\set limited {limited}\n{sql}");
            let url = self.server.join(&format!("bare_{service}"))?;
            let rate = pgbench::rate(url.as_str(), &self.bench.folder, &script, clients, self.bench.seconds);
            seconds += 1.0 / rate.await?;
        }
        Ok(seconds)
    }
}

//! The gateway, with every check on, beside HAProxy with the same checks and nginx with none.
//!
//! The proxy has one core. The load and the upstream share the other.

mod load;
mod sides;
mod tokens;

use anyhow::Result;

use self::load::Load;
use self::sides::Side::{Gateway, HaProxy, Nginx, Strangler};
use self::sides::{Lab, Side};
use crate::frame::{Bench, Runs};
use crate::process::{cpu_seconds, peak_megabytes};
use crate::report::Row;

const USUAL: Load = Load {
    connections: 64,
    path: "/podcasts-svc/shows",
    reply_bytes: 1024,
    tokens: "known",
    new_addresses: false,
};
/// The strangler refuses a request that does not carry this token.
const GATEWAY_TOKEN: &str = "a-token-for-the-benchmark";
const FLOOD_REQUESTS: f64 = 1_000_000.0;

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let lab = Lab::start(bench).await?;
    let mut rows = Vec::new();

    let mut haproxy_top_rate = 0.0;
    for (what, load, targets) in [
        ("usual", USUAL, Some((2.5, 0.85))),
        ("1,000 connections", Load { connections: 1000, ..USUAL }, Some((2.5, 0.85))),
        ("1 MB replies", Load { path: "/large", reply_bytes: 1 << 20, ..USUAL }, None),
    ] {
        let measure = async |side| efficiency(&lab, side, load).await;
        let [ours, haproxy, nginx] = bench.alternate(what, [Gateway, HaProxy, Nginx], measure).await?;
        let beside = |name, peer| {
            Row::more_is_better(&format!("requests per CPU-second, {what}, beside {name}"), &ours, peer)
        };
        let (beside_haproxy, beside_nginx) = (beside("HAProxy", &haproxy), beside("nginx", &nginx));
        rows.extend(match targets {
            Some((haproxy, nginx)) => [beside_haproxy.target(haproxy), beside_nginx.target(nginx)],
            None => [beside_haproxy, beside_nginx],
        });
        // It has one core, so this is its top rate on a quiet machine.
        haproxy_top_rate = haproxy.median().max(haproxy_top_rate);
    }

    let measure = async |side| efficiency(&lab, side, Load { tokens: "new", ..USUAL }).await;
    let [ours, haproxy] = bench.alternate("every token new", [Gateway, HaProxy], measure).await?;
    rows.push(
        Row::more_is_better("requests per CPU-second, every token new, beside HAProxy", &ours, &haproxy)
            .target(1.0),
    );

    let measure = async |side| efficiency(&lab, side, USUAL).await;
    let [strangler, gateway] = bench.alternate("phase service", [Strangler, Gateway], measure).await?;
    let name = "requests per CPU-second, the strangler in phase service, beside the gateway";
    rows.push(Row::more_is_better(name, &strangler, &gateway).target(1.0));

    let measure = async |side| {
        let proxy = lab.warm(side, USUAL).await?;
        load::p99_milliseconds(proxy.address, &lab.token, haproxy_top_rate / 2.0, bench.seconds)
    };
    let [ours, haproxy] = bench.alternate("p99", [Gateway, HaProxy], measure).await?;
    rows.push(Row::less_is_better("p99 in ms at half of HAProxy's top rate", &ours, &haproxy).target(1.0));

    // Once only: it takes a minute a side, and peak memory varies little from run to run.
    let [ours, haproxy] =
        [flood(&lab, Gateway).await?, flood(&lab, HaProxy).await?].map(|peak| Runs(vec![peak]));
    rows.push(Row::less_is_better(
        "peak MB under a million addresses and new tokens, beside HAProxy",
        &ours,
        &haproxy,
    ));
    Ok(rows)
}

/// Requests per CPU-second, which other work on the machine disturbs less than requests per second.
async fn efficiency(lab: &Lab<'_>, side: Side, load: Load) -> Result<f64> {
    let proxy = lab.warm(side, Load { tokens: USUAL.tokens, ..load }).await?;
    let before = cpu_seconds(proxy.process.id())?;
    let requests = load.apply(proxy.address, &lab.bench.folder, lab.bench.seconds)?;
    Ok(requests / (cpu_seconds(proxy.process.id())? - before))
}

async fn flood(lab: &Lab<'_>, side: Side) -> Result<f64> {
    let load = Load { tokens: "new", new_addresses: true, ..USUAL };
    let (proxy, mut requests) = (lab.warm(side, load).await?, 0.0);
    while requests < FLOOD_REQUESTS {
        requests += load.apply(proxy.address, &lab.bench.folder, 10)?;
        eprintln!("flood: {side:?} has had {requests} requests");
    }
    peak_megabytes(proxy.process.id())
}

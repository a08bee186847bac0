//! Every public endpoint through the gateway, with ten times the usual rows beside the usual rows.
//! Then the busiest endpoints at their services, beside pgbench.

mod busy;
mod calls;
mod crowds;
mod site;

use anyhow::Result;

use self::calls::Case;
use self::site::Site;
use crate::frame::{Bench, Runs};
use crate::report::Row;

/// Ten times the rows may take 1.3 times as long.
const TARGET: f64 = 0.77;
/// How many calls make a timed run, for each of `--seconds`. There are about 500 runs.
const CALLS_PER_SECOND: usize = 8;

#[derive(Clone, Copy, Debug)]
enum Size {
    TenTimes,
    Usual,
}

pub async fn run(bench: &Bench, users: u32) -> Result<Vec<Row>> {
    let mut sites = Site::open(users).await?;
    let (cases, calls) = (Case::all()?, CALLS_PER_SECOND * bench.seconds as usize);
    calls::name_the_unmeasured(&sites[0], &cases).await;
    let sizes = [Size::TenTimes, Size::Usual];

    let mut times: Vec<(String, [Runs; 2])> = Vec::new();
    for case in &cases {
        for site in &mut sites {
            case.warm_up(site, calls).await?;
        }
        let measure = async |size| case.median_milliseconds(&mut sites[size as usize], calls).await;
        times.push((case.to_string(), bench.alternate(&case.to_string(), sizes, measure).await?));
    }

    let what = format!("{} buyers of one release at once, to the last outcome", crowds::BUYERS);
    let measure = async |size| crowds::sell_to_all(&sites[size as usize]).await;
    times.push((what.clone(), bench.alternate(&what, sizes, measure).await?));
    let what = format!("an episode, to the last of {} followers", sites[0].followers);
    let measure = async |size| crowds::tell_all(&sites[size as usize]).await;
    times.push((what.clone(), bench.alternate(&what, sizes, measure).await?));

    times.sort_by(|(_, [a, _]), (_, [b, _])| b.median().total_cmp(&a.median()));
    let row = |(what, [large, usual]): &(String, [Runs; 2])| {
        Row::less_is_better(&format!("ms at ten times the rows: {what}"), large, usual).target(TARGET)
    };
    let [large, usual] = sites;
    drop(large);
    Ok(times.iter().map(row).chain(busy::beside_pgbench(bench, &usual).await?).collect())
}

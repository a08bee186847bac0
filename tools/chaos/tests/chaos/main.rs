//! A short fault run, and the controls that show that its comparison can fail.

use chaos::{Options, Record, Run};
use clap::Parser;
use uuid::Uuid;

#[tokio::test]
async fn a_minute_of_faults_loses_nothing_and_a_play_that_is_then_removed_or_doubled_is_named() {
    // Recovery is timed by `./dev chaos`. Here a busy machine must fail nothing.
    let options = Options::parse_from(["chaos", "--seed", "1", "--minutes", "1", "--recovery-limit", "600"]);
    let mut run = Run::start(options).await;
    let report = run.carry_out().await;
    if !report.violations.is_empty() {
        panic!("{report}\nThe stack is kept in {}", run.keep().await.display());
    }
    assert!(report.acknowledged > 0 && report.faults() > 0, "{report}");

    let monolith = run.system().database("monolith");
    let busiest = sqlx::query_scalar("select mode() within group (order by user_id) from history.plays");
    let listener: Uuid = busiest.fetch_one(&monolith).await.unwrap();
    let damage =
        async |sql| sqlx::query_scalar::<_, Uuid>(sql).bind(listener).fetch_one(&monolith).await.unwrap();
    let removed = damage(
        "delete from history.plays where id = (select id from history.plays where user_id = $1 limit 1) returning id",
    )
    .await;
    let doubled = damage(
        "insert into history.plays (user_id, played_at, id, track_id)
         select user_id, now(), id, track_id from history.plays where user_id = $1 limit 1 returning id",
    )
    .await;
    let mut expected = [
        format!("play {removed} was acknowledged, and is lost"),
        format!("play {doubled} took effect twice"),
    ];
    let mut violations = run.compare().await;
    expected.sort();
    violations.sort();
    assert_eq!(violations, expected);

    let kept = run.keep().await;
    assert!(kept.join("logs/monolith.1.log").is_file());
    std::fs::remove_dir_all(kept).unwrap();
}

#[test]
fn the_comparison_names_what_is_lost_doubled_invented_or_overtaken() {
    assert_eq!(compare("ac"), ["order b was acknowledged, and is lost"]);
    assert_eq!(compare("abbc"), ["order b took effect twice"]);
    assert_eq!(compare("abcx"), ["order x was never asked for"]);
    assert_eq!(compare("acb"), ["order b was overtaken by c"]);
}

#[test]
fn an_unknown_action_may_take_effect_at_any_time_or_never_but_not_twice() {
    for shown in ["abc", "?abc", "ab?c", "abc?"] {
        assert!(compare(shown).is_empty(), "{shown}");
    }
    assert_eq!(compare("a?bc?"), ["order ? took effect twice"]);
}

/// The orders `a`, `b` and `c` were acknowledged, and `?` is unknown. `shown` has a letter for each effect.
fn compare(shown: &str) -> Vec<String> {
    let mut record = Record::default();
    ["a", "b", "c"].into_iter().for_each(|name| record.acknowledge(name));
    record.mark_unknown("?");
    record.compare("order", &Vec::from_iter(shown.chars().map(String::from)))
}

//! The whole migration, at size and under traffic.

use e2e::{Client, System, eventually};
use serde_json::json;

use super::traffic::Traffic;
use super::{podcasts_report, set, try_set};

pub async fn a_hundred_thousand_episodes_move_out_back_and_out_again(system: &System) {
    let (admin, ada) = (system.admin().await, system.sign_up("Ada").await);
    ada.put("/notifications-svc/settings").json(json!({ "email": false })).await.expect(200);
    let archive = system.sign_up("Archivist").await.create_show("Archive", 0).await;
    ada.follow("shows", &archive).await;
    add_old_episodes(system, &archive).await;
    let traffic = Traffic::start(system, &ada).await;

    admin.post("/admin/strangler/podcasts/backfill", json!(null)).await.expect(200);
    eventually(|| podcasts_report(&admin), |report| report["service"]["backfilling"].is_null()).await;
    let newest = format!("/shows/{archive}/episodes?limit=3");
    let from_monolith = ada.get(&newest).await.expect(200);
    a_planted_difference_is_reported_and_blocks_the_hand_over(system, &admin, &newest).await;

    for phase in ["canary", "service", "legacy", "service"] {
        set(&admin, "podcasts", phase).await;
        let reply = ada.get(&newest).await;
        assert_eq!(reply.expect(200), from_monolith);
        assert_eq!(reply.header("x-served-by"), if phase == "service" { "podcasts" } else { "monolith" });
    }
    let record = traffic.finish(system).await;
    assert_eq!(record.failures, []);
    let count = sqlx::query_scalar::<_, i64>("select count(*) from episodes where show_id = $1::uuid");
    assert_eq!(count.bind(&archive).fetch_one(&system.database("podcasts")).await.unwrap(), 100_000);

    // Each new episode once, whichever side published it, and none of the archive.
    system.settled().await;
    let notifications = ada.notifications().await;
    let mut subjects =
        Vec::from_iter(notifications.iter().map(|heard| heard["subject_id"].as_str().unwrap()));
    subjects.sort();
    assert_eq!(subjects, Vec::from_iter(&record.published));
}

/// They are older than the change feed, so only a backfill can bring them over.
async fn add_old_episodes(system: &System, show: &str) {
    let mut tx = system.database("monolith").begin().await.unwrap();
    sqlx::query("alter table legacy.podcast_item disable trigger user").execute(&mut *tx).await.unwrap();
    let insert = sqlx::query(
        "insert into legacy.podcast_item (id, podcast_id, feed_guid, name, notes, access, aired_at, length_ms, file)
         select lpad(to_hex(n), 32, '0')::uuid, $1::uuid, 'old-' || n, 'Episode ' || n, 'From the archive',
                case when n % 2 = 0 then 'free' else 'paid' end, '2020-01-01'::timestamptz + n * interval '1 minute',
                n * 1000, 'https://audio.example.test/' || n
         from generate_series(1, 100000) n",
    );
    insert.bind(show).execute(&mut *tx).await.unwrap();
    sqlx::query("alter table legacy.podcast_item enable trigger user").execute(&mut *tx).await.unwrap();
    tx.commit().await.unwrap();
}

async fn a_planted_difference_is_reported_and_blocks_the_hand_over(
    system: &System,
    admin: &Client,
    list: &str,
) {
    let copy = system.database("podcasts");
    let retitle = |title| sqlx::query("update episodes set title = $1 where guid = 'old-100000'").bind(title);
    retitle("Planted").execute(&copy).await.unwrap();
    set(admin, "podcasts", "shadow").await;

    let read_and_report = || async {
        assert_eq!(system.anonymous().get(list).await.expect(200)["items"][0]["title"], "Episode 100000");
        podcasts_report(admin).await["shadow"].take()
    };
    let shadow =
        eventually(read_and_report, |shadow| shadow["mismatches"] != 0 && shadow["matches"] != 0).await;
    let [difference] = &shadow["differences"].as_array().unwrap()[..] else { panic!("{shadow}") };
    assert_eq!(difference["route"], "/shows/{id}/episodes");
    assert_eq!(difference["field"], "items[].title");

    let reason = try_set(admin, "podcasts", "service").await.problem(409);
    assert!(
        reason.contains("differ in 1 of") && reason.contains("0000000186a0 differs in title"),
        "{reason}"
    );
    assert_eq!(podcasts_report(admin).await["phase"], "shadow");
    retitle("Episode 100000").execute(&copy).await.unwrap();
}

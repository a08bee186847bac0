//! The home page, and the breaker that guards it.

use e2e::{System, eventually};

#[tokio::test]
async fn the_home_page_has_tracks_and_podcasts_for_anyone() {
    let system = System::shared().await;
    let anyone = system.anonymous();
    let home = || async { anyone.get("/home").await.expect(200) };
    eventually(home, |home| {
        home["tracks"][0]["title"].is_string() && home["podcasts"][0]["title"].is_string()
    })
    .await;
}

mod crashes {
    use std::time::{Duration, Instant};

    use super::*;

    /// How long the monolith waits for podcasts. A reply that is quicker than this did not wait.
    const PODCASTS_TIMEOUT: Duration = Duration::from_millis(500);

    #[tokio::test]
    async fn the_home_page_drops_its_podcasts_while_they_are_frozen_and_soon_stops_waiting_for_them() {
        let system = System::exclusive().await;
        let anyone = system.anonymous();
        let home = async || {
            let started = Instant::now();
            (anyone.get("/home").await.expect(200), started.elapsed())
        };
        // Each pair of replicas has a breaker. Leave one pair, freshly started, so that the failures can be counted.
        system.kill("podcasts.2").await;
        system.kill("monolith").await;
        system.start("monolith.1").await;
        eventually(&home, |(home, _)| home["podcasts"].is_array()).await;

        system.pause("podcasts.1").await;
        let mut times = Vec::new();
        for _ in 0..10 {
            let (page, time) = home().await;
            assert!(page["podcasts"].is_null() && page["tracks"][0].is_object(), "{page}");
            times.push(time);
        }
        let (waited, spared) = times.split_at_mut(5);
        // Medians, so that one stall of a busy machine does not count.
        waited.sort();
        spared.sort();
        assert!((PODCASTS_TIMEOUT..Duration::from_secs(1)).contains(&waited[2]), "{waited:?}");
        assert!(spared[2] < PODCASTS_TIMEOUT, "{spared:?}");

        system.resume("podcasts.1").await;
        eventually(&home, |(home, _)| home["podcasts"].is_array()).await;
    }
}

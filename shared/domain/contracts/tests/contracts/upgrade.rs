//! A real upgrade: `episode.published` renames a field and gains a required one, with both versions on the topic.

use contracts::events::EpisodePublished;
use events::{Envelope, Event};
use inbox::{Inbox, Tx};
use outbox::Outbox;
use serde::{Deserialize, Serialize};
use testkit::{Database, Kafka, eventually};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

#[derive(Serialize, Deserialize)]
struct EpisodePublishedV2 {
    show_id: Uuid,
    headline: String,
    language: String,
}

impl Event for EpisodePublishedV2 {
    const TYPE: &'static str = "pymusic.episode.published.v2";
    // The same topic and key as the first version, so that the two stay in order.
    const TOPIC: &'static str = EpisodePublished::TOPIC;

    fn key(&self) -> String {
        self.show_id.to_string()
    }
}

impl From<EpisodePublished> for EpisodePublishedV2 {
    fn from(old: EpisodePublished) -> Self {
        Self { show_id: old.show_id, headline: old.title, language: "unknown".into() }
    }
}

/// The logic is written once, for the newest version. Older ones are converted on the way in.
async fn note<E: Into<EpisodePublishedV2>>(tx: &mut Tx, _: &(), event: Envelope<E>) -> anyhow::Result<()> {
    let EpisodePublishedV2 { headline, language, .. } = event.data.into();
    sqlx::query("insert into seen (text) values ($1)")
        .bind(format!("{headline} ({language})"))
        .execute(&mut **tx)
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_consumer_handles_both_versions_once_and_in_order() {
    let (db, kafka) = (Database::new().await, Kafka::shared().await);
    kafka.create_topic(EpisodePublished::TOPIC, 4).await;
    outbox::migrate(&db.pool).await.unwrap();
    inbox::migrate(&db.pool).await.unwrap();
    sqlx::query("create table seen (place serial, text text)").execute(&db.pool).await.unwrap();

    // During a rolling upgrade, old and new replicas of the publisher take turns.
    let outbox = Outbox::new("/podcasts").publishes::<EpisodePublished>().publishes::<EpisodePublishedV2>();
    let show_id = Uuid::new_v4();
    let old = |title: &str| EpisodePublished {
        episode_id: Uuid::new_v4(),
        show_id,
        show_title: "Radio".into(),
        title: title.into(),
    };
    let new = EpisodePublishedV2 { show_id, headline: "Two".into(), language: "ru".into() };
    let mut tx = db.pool.begin().await.unwrap();
    outbox.publish(&mut tx, &old("One")).await.unwrap();
    outbox.publish(&mut tx, &new).await.unwrap();
    outbox.publish(&mut tx, &old("Three")).await.unwrap();
    tx.commit().await.unwrap();

    let relay = outbox.relay(&db.pool, &kafka.config());
    let inbox = Inbox::new("reader", &db.pool, &kafka.config(), ())
        .on(note::<EpisodePublished>)
        .on(note::<EpisodePublishedV2>);
    let stop = CancellationToken::new();
    let check = async {
        let _stop_when_done = stop.clone().drop_guard();
        let seen =
            || sqlx::query_scalar::<_, String>("select text from seen order by place").fetch_all(&db.pool);
        eventually(seen, |seen| seen.as_ref().is_ok_and(|seen| seen.len() == 3)).await.unwrap()
    };
    let (seen, (), ()) = tokio::join!(check, relay.run(stop.clone()), inbox.run(stop.clone()));
    assert_eq!(seen, ["One (unknown)", "Two (ru)", "Three (unknown)"]);
}

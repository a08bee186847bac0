//! How long topics keep their events, and when the inboxes may therefore forget their ids.

use std::time::Duration;

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use tracing::{info, warn};

/// An inbox keeps an id this many times as long as Kafka keeps the event, so no event on a topic is handled twice.
pub const IDS_OUTLIVE_EVENTS: u32 = 2;

/// Kafka deletes a whole segment once its newest event is too old, and by default a segment spans a week.
/// With a short retention, events would then outlive their ids in the inboxes.
pub(crate) fn topic_settings(retention: Option<Duration>) -> Vec<(&'static str, String)> {
    let Some(retention) = retention else { return vec![("retention.ms", "-1".to_owned())] };
    let millis = retention.as_millis();
    vec![("retention.ms", millis.to_string()), ("segment.ms", (millis / 2).to_string())]
}

/// Whether events leave all of `topics` before `age`. It waits for Kafka's answer.
///
/// A topic that was created before the retention was set may keep events for longer. Only an operator should cut that.
pub async fn events_leave_before(kafka: &ClientConfig, topics: &[&str], age: Duration) -> bool {
    for topic in topics {
        let life = (|| longest_life(kafka, topic))
            .retry(ExponentialBuilder::new().without_max_times())
            .notify(|error, _| info!(topic, %error, "waiting to learn a topic's retention"));
        if !matches!(life.await, Ok(Some(life)) if life < age) {
            warn!(topic, "the topic keeps events beyond PYMUSIC_RETENTION_DAYS, so no event id is forgotten");
            return false;
        }
    }
    true
}

/// How long an event can stay on `topic`. `None` is for ever.
async fn longest_life(kafka: &ClientConfig, topic: &str) -> anyhow::Result<Option<Duration>> {
    let admin: AdminClient<DefaultClientContext> = kafka.create()?;
    let topics = [ResourceSpecifier::Topic(topic)];
    let described = admin.describe_configs(&topics, &AdminOptions::new());
    let config = described.await?.pop().context("Kafka described nothing")??;
    let millis = |name| -> anyhow::Result<i64> {
        let value = config.get(name).and_then(|entry| entry.value.as_deref());
        Ok(value.context("the topic does not exist yet, or its settings may not be read")?.parse()?)
    };
    let (retention, segment) = (millis("retention.ms")?, millis("segment.ms")?);
    Ok((retention >= 0).then(|| Duration::from_millis(retention.saturating_add(segment).unsigned_abs())))
}

#[cfg(test)]
mod tests {
    use rdkafka::admin::{NewTopic, TopicReplication};
    use uuid::Uuid;

    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    #[tokio::test]
    async fn ids_may_be_forgotten_only_if_the_topic_forgets_their_events_first() {
        let server = testkit::Kafka::shared().await;
        let kafka = server.config();
        let admin: AdminClient<DefaultClientContext> = kafka.create().unwrap();

        for (made_with, may_forget) in [(Some(DAY), true), (Some(DAY * 7), false), (None, false)] {
            let (name, settings) = (Uuid::new_v4().to_string(), topic_settings(made_with));
            let topic = NewTopic::new(&name, 1, TopicReplication::Fixed(1));
            let topic = settings.iter().fold(topic, |topic, (setting, value)| topic.set(setting, value));
            admin.create_topics([&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();

            assert_eq!(events_leave_before(&kafka, &[&name], DAY * IDS_OUTLIVE_EVENTS).await, may_forget);
        }
    }
}

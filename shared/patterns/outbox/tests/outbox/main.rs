//! The outbox against a real PostgreSQL and a real Kafka.

/// Makes two tests of each `async fn(Reading)`: one for each relay.
macro_rules! with_both_relays {
    ($($body:ident),+ $(,)?) => {$(
        mod $body {
            #[tokio::test]
            async fn polling() {
                super::$body(crate::rig::Reading::Table).await;
            }

            #[tokio::test]
            async fn cdc() {
                super::$body(crate::rig::Reading::Log).await;
            }
        }
    )+};
}

mod acknowledgements;
mod counters;
mod delivery;
mod dual_write;
mod leaders;
mod outages;
mod publishing;
mod replication;
mod rig;

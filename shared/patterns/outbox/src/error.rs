//! The errors that a caller sees, and those after which the relay starts again by itself.

use std::time::Duration;

use rdkafka::error::KafkaError;

/// Why an event was refused, or a relay could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Kafka would refuse the event. Nothing was written, and the transaction can go on.
    #[error("the event takes {bytes} bytes, and the limit is {limit}")]
    TooLarge {
        /// The size of its envelope and its key.
        bytes: usize,
        /// [`MAX_EVENT_BYTES`](crate::MAX_EVENT_BYTES).
        limit: usize,
    },
    /// The event's type was not named with [`Outbox::publishes`](crate::Outbox::publishes).
    #[error("this outbox does not publish {0}: declare it with `Outbox::publishes`")]
    Undeclared(&'static str),
    /// The event has no JSON form.
    #[error("the event cannot be written as JSON: {0}")]
    Json(#[from] serde_json::Error),
    /// The database failed.
    // Not transparent: an inbox must find the `sqlx::Error` among the sources to see that this is an outage.
    #[error("the database failed")]
    Database(#[from] sqlx::Error),
    /// The server does not write the log that change data capture reads.
    #[error("change data capture needs `wal_level = logical` on the PostgreSQL server")]
    NoLogicalReplication,
    /// The database is reached over TLS, which the replication connection cannot use.
    #[error(
        "the replication connection cannot use TLS: poll instead, or set `sslmode=disable` on a trusted network"
    )]
    ReplicationWithoutTls,
    /// The server refused a replication connection, most often because the role lacks `replication`.
    #[error("cannot open a replication connection: {0}")]
    Replication(Box<dyn std::error::Error + Send + Sync>),
}

/// Why a relay stopped leading. Whatever the cause, it starts again from the oldest row in the table.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Interruption {
    #[error("the database failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the database did not answer in time")]
    DatabaseSilent(#[from] tokio::time::error::Elapsed),
    #[error("the table was replaced or its positions went back, as in a restore")]
    TableRestored,
    #[error("cannot make a Kafka producer: {0}")]
    Producer(KafkaError),
    #[error("Kafka did not take the event at position {position} for {topic}: {cause}")]
    Refused { position: i64, topic: String, cause: KafkaError },
    #[error("Kafka acknowledged nothing for {0:?}")]
    KafkaSilent(Duration),
    #[cfg(feature = "cdc")]
    #[error("the log has commits that the table does not show, as when a synchronous standby is away")]
    CommitsUnconfirmed,
    #[cfg(feature = "cdc")]
    #[error("the replication slot is lost: {0}")]
    Replication(#[from] pgwire_replication::PgWireError),
    #[cfg(feature = "cdc")]
    #[error("the replication slot is lost: {0}")]
    Stream(&'static str),
}

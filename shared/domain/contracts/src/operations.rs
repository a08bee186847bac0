//! The operator's API: what the console gathers from the services, and what `pymusic` reads from the console.

pub use api::status::{Faults, Flows, Status};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

/// The console's `GET /admin/status`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SystemStatus {
    pub services: Vec<ServiceStatus>,
    pub consumers: Vec<ConsumerLag>,
    pub dead_letters: u64,
    pub stuck_sagas: u64,
    /// Mail that has been given up, and waits for an operator. Null while notifications does not say.
    pub failed_mails: Option<u64>,
    /// Mail that waits because the mail server is down or refuses us. Null likewise.
    pub blocked_mails: Option<u64>,
    /// Every service is up, and none has work waiting.
    pub settled: bool,
    /// Whether the fault switches exist.
    pub demo: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ServiceStatus {
    pub name: String,
    /// What it owns.
    #[serde(default)]
    pub about: String,
    /// Null stands for a replica that does not answer.
    pub replicas: Vec<Option<Status>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ConsumerLag {
    pub service: String,
    /// Also its Kafka group.
    pub name: String,
    /// How many events it has yet to read. It is null if Kafka did not answer.
    pub lag: Option<i64>,
}

/// Musician's `GET /stats/rebuild`: the generations of the statistics.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rebuild {
    /// The one that is being read.
    pub live: i32,
    /// The one that will replace it, or null if no rebuild is running.
    pub filling: Option<i32>,
    /// The dead letters of the one that is filling. It goes live only once each is replayed or discarded.
    pub dead_letters: i64,
}

/// An item of the console's `GET /admin/dead-letters`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadLetter {
    pub id: Uuid,
    #[serde(default)]
    pub service: String,
    /// The consumer that failed. No other sees a replay.
    pub consumer: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub event_id: String,
    /// The key whose later events wait for it, if any do.
    pub key: Option<String>,
    /// The error of the last attempt.
    pub reason: String,
    pub tries: i32,
    pub failed_at: DateTime<Utc>,
    /// How many events wait behind it.
    pub waiting: i64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadLetters {
    pub items: Vec<DeadLetter>,
    /// Pass this as `?after=` for the next page. It is null on the last one.
    pub next: Option<String>,
    /// The services that did not answer, and whose dead letters are missing here.
    pub unavailable: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadLetterDetails {
    #[serde(flatten)]
    pub letter: DeadLetter,
    /// The record's value as text. What is not UTF-8 in it is replaced.
    pub payload: String,
    /// The record's value, byte for byte.
    pub payload_base64: String,
    /// The ids of the first hundred events that wait behind it, in order.
    pub behind: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadLettersChanged {
    /// Those of the given ids that were dead letters.
    pub ids: Vec<Uuid>,
    /// The services that did not answer.
    pub unavailable: Vec<String>,
}

/// An item of the console's `GET /admin/mails`.
#[derive(Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct UnsentMail {
    /// Also the id of its notification.
    pub id: Uuid,
    /// The user's address.
    pub recipient: Option<String>,
    pub text: String,
    /// The error of the last attempt.
    pub reason: String,
    /// Attempts during an outage are not counted.
    pub tries: i32,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MailFilter {
    /// `failed` unless given.
    #[serde(default)]
    #[param(inline, required = false)]
    pub state: MailState,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MailState {
    /// It has been given up, and waits for an operator.
    #[default]
    Failed,
    /// The mail server is down or refuses us. It goes out by itself once that ends.
    Blocked,
}

/// The mails to retry or discard, and in the reply, those that were.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct MailIds {
    #[schema(example = json!(["0194265e-8a7c-7d1e-9f3b-5a6c7d8e9f00"]))]
    pub ids: Vec<Uuid>,
}

/// One row of the flow map.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    #[serde(rename = "type")]
    pub event_type: String,
    pub topic: String,
    pub publishers: Vec<String>,
    pub consumers: Vec<Consumer>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Consumer {
    pub service: String,
    /// Also its Kafka group.
    pub name: String,
}

/// The console's `GET /admin/trace/{request_id}`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Trace {
    /// Oldest first.
    pub events: Vec<TracedEvent>,
    /// False if the topics were too long to read to their end.
    pub complete: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TracedEvent {
    pub id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub source: String,
    pub time: DateTime<Utc>,
    /// The request or the event that led to this one.
    pub causation_id: Option<String>,
    pub traceparent: Option<String>,
    pub data: serde_json::Value,
    pub consumers: Vec<Handling>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Handling {
    pub service: String,
    pub consumer: String,
    /// `waiting`, `done`, `parked`, `dead`, `discarded`, or `unknown` while the service is down.
    pub state: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ImportReport {
    pub show_id: Uuid,
    /// How many episodes are new.
    pub imported: usize,
    /// How many episodes of an earlier import have changed.
    pub updated: u64,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    /// The item's position in the feed, from 1.
    pub item: usize,
    pub title: String,
    pub reason: String,
}

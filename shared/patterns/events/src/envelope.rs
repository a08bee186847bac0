//! An event, and the CloudEvents 1.0 envelope that it travels in.

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Cause, id};

/// A fact in the past tense, which other services may want to know.
pub trait Event: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The CloudEvents type, which ends in its version: `shop.parcel.sent.v1`.
    const TYPE: &'static str;
    /// The Kafka topic. Types that must stay in order with each other share one.
    const TOPIC: &'static str;
    /// Set this for a fact that happens at most once for each key, as an order is completed once. Its id is then
    /// made from its type and key, so work that is done again after a restore publishes a repeat.
    const ONCE_PER_KEY: bool = false;

    /// The id of the thing that changed. Events with one key keep their order.
    fn key(&self) -> String;
}

/// An event with its identity and its origin, as structured CloudEvents JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope<T> {
    /// The CloudEvents version: `1.0`.
    pub specversion: String,
    /// With `source`, names the event. Every copy of an event has the same id.
    pub id: String,
    /// Who published it, such as `/parcels`.
    pub source: String,
    /// The event's [`Event::TYPE`].
    #[serde(rename = "type")]
    pub event_type: String,
    /// When it happened. CloudEvents lets a publisher leave this out, and then it is the time of reading.
    #[serde(default = "Utc::now")]
    pub time: DateTime<Utc>,
    /// What it is about: the event's [`Event::key`].
    #[serde(default)]
    pub subject: String,
    /// The format of `data`: `application/json`.
    #[serde(default)]
    pub datacontenttype: String,
    /// The Kafka key, for tools that see only the record's value.
    #[serde(default)]
    pub partitionkey: String,
    /// The request that this event follows from, however many events lie between.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlationid: Option<String>,
    /// The request or the event that led directly to this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causationid: Option<String>,
    /// The W3C trace context of the work that published it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// The event itself.
    pub data: T,
}

impl<'a, E: Event> Envelope<&'a E> {
    /// Wraps an event that happens now, as a result of the [current cause](Cause::current).
    pub fn new(source: &str, event: &'a E) -> Self {
        let (cause, key) = (Cause::current(), event.key());
        Self {
            specversion: "1.0".to_owned(),
            id: id::next::<E>(&key).to_string(),
            source: source.to_owned(),
            event_type: E::TYPE.to_owned(),
            time: Utc::now(),
            subject: key.clone(),
            datacontenttype: "application/json".to_owned(),
            partitionkey: key,
            correlationid: cause.correlation_id,
            causationid: cause.causation_id,
            traceparent: cause.traceparent,
            data: event,
        }
    }
}

impl<T> Envelope<T> {
    /// The cause of whatever is done in answer to this event.
    pub fn cause(&self) -> Cause {
        Cause {
            correlation_id: self.correlationid.clone(),
            causation_id: Some(self.id.clone()),
            traceparent: self.traceparent.clone(),
        }
    }
}

//! What every service reports about itself on its internal listener.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// `GET /status`: one replica's state.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Status {
    /// Gauges such as `outbox_depth` and `inbox_dead_letters`. `/metrics` has them under the same names.
    pub figures: BTreeMap<String, f64>,
    /// Some gauges could not be measured, most likely because the database is away.
    pub figures_missing: bool,
    /// The state of the breaker towards each upstream.
    pub breakers: BTreeMap<String, String>,
    pub faults: Faults,
}

/// `GET /flows`: the events that a service has registered to publish and to consume.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Flows {
    pub publishes: Vec<String>,
    /// The event types of each consumer, by its name, which is also its Kafka group.
    pub consumers: BTreeMap<String, Vec<String>>,
}

/// `PUT /faults`: misbehaviour on purpose, in a demo. An empty object ends it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// Holds each request for this long.
    #[schema(example = 2000, maximum = 65535)]
    pub delay_ms: u16,
    /// Answers each request with 503.
    pub failing: bool,
    pub pause_relay: bool,
    pub pause_consumers: bool,
    /// Fails each event whose JSON contains this text, as a bug in its handler would. With `""`, every event.
    #[schema(example = "Cursed episode")]
    pub poison: Option<String>,
    /// When the faults end by themselves: 60 unless given, and 600 at most.
    #[schema(example = 30, maximum = 65535)]
    pub seconds: Option<u16>,
}

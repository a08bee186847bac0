//! What the strangler tells operators about the slices, and what they can ask of it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How far a slice has moved out of the monolith.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Phase {
    /// The monolith serves everything.
    Legacy,
    /// The service is asked too, and differences are reported.
    Shadow,
    /// The service gets a share of anonymous reads.
    Canary,
    /// The service owns the slice, and the monolith keeps a copy.
    Service,
    /// The copying has stopped for good.
    Retired,
}

impl Phase {
    /// Whether the monolith takes the writes.
    pub fn monolith_owns(self) -> bool {
        self < Self::Service
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Phase {
    type Err = serde_json::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.into())
    }
}

/// `PUT /admin/strangler/{slice}`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({ "phase": "canary", "percent": 10 }))]
pub struct PhaseChange {
    pub phase: Phase,
    /// The service's share of anonymous reads in phase `canary`: 10 unless given.
    #[schema(maximum = 100)]
    pub percent: Option<u8>,
}

/// One item of `GET /admin/strangler`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SliceReport {
    pub slice: String,
    pub phase: Phase,
    /// 0 outside phase `canary`.
    pub percent: u8,
    /// The side's `role`, its `records`, the changes that it has `queued`, and its progress if it is
    /// `backfilling`. Null while it does not answer.
    #[schema(value_type = Option<Object>)]
    pub monolith: Option<handover::Status>,
    /// The same for the service.
    #[schema(value_type = Option<Object>)]
    pub service: Option<handover::Status>,
    /// For how long the last hand-over held the writes.
    pub writes_held_ms: Option<i32>,
    pub shadow: ShadowReport,
}

/// What the reads showed since the slice last entered phase `shadow`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct ShadowReport {
    pub matches: i64,
    pub mismatches: i64,
    /// The service did not answer, or the data changed while the sides were asked.
    pub inconclusive: i64,
    #[sqlx(skip)]
    pub differences: Vec<ShadowDifference>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct ShadowDifference {
    #[schema(example = "/shows/{id}/episodes")]
    pub route: String,
    #[schema(example = "items[].title")]
    pub field: String,
    pub count: i64,
    /// The last request that showed it.
    pub example: String,
}

//! The client for a side's [routes](crate::Slice::routes), used by the other side and by the coordinator.

use std::time::Duration;

use axum::http::StatusCode;
use breaker::Replicas;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;
use uuid::Uuid;

use crate::error::refused;
use crate::participant::{Finish, Prepare};
use crate::{Error, Result, Status};

/// Enough for the slowest call, which reads or writes a few pages of records.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A side that takes longer to hear a decision hears it from recovery.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

/// An HTTP client for one side of a slice. Cheap to clone.
#[derive(Clone)]
pub struct Peer {
    name: &'static str,
    http: reqwest::Client,
    replicas: Replicas<String>,
    timeout: Duration,
}

impl Peer {
    /// `name` is for messages. `http` sends whatever credentials the side asks for, as default headers.
    pub fn new(
        name: &'static str,
        http: reqwest::Client,
        replicas: impl IntoIterator<Item: ToString>,
    ) -> Self {
        let replicas =
            replicas.into_iter().map(|url| url.to_string().trim_end_matches('/').to_owned()).collect();
        Self { name, http, replicas, timeout: TIMEOUT }
    }

    /// The name that it was given.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What the side reports about the slice.
    pub async fn status(&self, slice: &str) -> Result<Status> {
        self.call(slice, "status", &()).await
    }

    /// Makes a follower fetch all that its owner has committed so far.
    pub async fn catch_up(&self, slice: &str) -> Result<()> {
        self.call(slice, "catch-up", &()).await
    }

    /// Makes a follower copy every record again, which repairs those that are missing or damaged.
    pub async fn backfill(&self, slice: &str) -> Result<()> {
        self.call(slice, "backfill", &()).await
    }

    /// Makes an owner keep the slice for good, and stops the copying. It cannot be undone.
    pub async fn retire(&self, slice: &str) -> Result<()> {
        self.call(slice, "retire", &()).await
    }

    pub(crate) async fn prepare_to_give(&self, slice: &str, id: Uuid) -> Result<()> {
        self.call(slice, "prepare", &Prepare { id, own: false }).await
    }

    pub(crate) async fn prepare_to_take(&self, slice: &str, id: Uuid) -> Result<()> {
        self.call(slice, "prepare", &Prepare { id, own: true }).await
    }

    /// Tells the side to commit or abort the hand-over that it has prepared.
    pub(crate) async fn finish(&self, slice: &str, id: Uuid, commit: bool) -> Result<()> {
        Self { timeout: FINISH_TIMEOUT, ..self.clone() }.call(slice, "finish", &Finish { id, commit }).await
    }

    /// Like [`finish`](Self::finish), but only logs a failure: the decision stands whether or not the side hears it.
    pub(crate) async fn announce(&self, slice: &str, id: Uuid, commit: bool) {
        if let Err(error) = self.finish(slice, id, commit).await {
            warn!(slice, %id, %error, "a side has yet to hear the decision");
        }
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        slice: &str,
        action: &str,
        input: &impl Serialize,
    ) -> Result<T> {
        let mut reason = "it has no address".to_owned();
        for replica in self.replicas.in_turn() {
            let url = format!("{replica}/handover/{slice}/{action}");
            match self.http.post(url).json(input).timeout(self.timeout).send().await {
                Ok(reply) => {
                    // Plain round robin would send every other call to a frozen replica.
                    self.replicas.prefer(replica);
                    return self.read(reply).await;
                }
                Err(error) if error.is_connect() => reason = "it cannot be reached".to_owned(),
                // The call may have arrived, so it is not sent to another replica.
                Err(error) => return Err(self.call_failed(error)),
            }
        }
        Err(Error::Peer { side: self.name, reason })
    }

    async fn read<T: DeserializeOwned>(&self, reply: reqwest::Response) -> Result<T> {
        let status = reply.status();
        if status.is_success() {
            return reply.json().await.map_err(|error| self.call_failed(error));
        }
        let reason = reply.text().await.map_err(|error| self.call_failed(error))?;
        match status {
            StatusCode::CONFLICT | StatusCode::MISDIRECTED_REQUEST => refused(reason),
            _ => Err(Error::Peer { side: self.name, reason: format!("{status}: {reason}") }),
        }
    }

    fn call_failed(&self, error: reqwest::Error) -> Error {
        let reason =
            if error.is_timeout() { "it timed out".to_owned() } else { error.without_url().to_string() };
        Error::Peer { side: self.name, reason }
    }
}

//! Argon2id hashes, a few at a time: each takes a core and 19 MiB.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::Duration;

use anyhow::Context;
use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use breaker::Bulkhead;
use runtime::{Error, Result};
use tokio::task::spawn_blocking;
use unicode_normalization::UnicodeNormalization;

const LENGTH: RangeInclusive<usize> = 8..=1024;
/// A flood of sign-ins is turned away after this wait, and leaves every other route its share of the cores.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(2);
/// About as many as a core hashes in that time. More would take the permits that other routes' requests need.
const MAX_QUEUE: usize = 64;

#[derive(Clone)]
pub struct Passwords {
    hashing: Arc<Bulkhead>,
    queue: Arc<Bulkhead>,
    /// Checked when an address has no account, so that the reply takes as long as for a wrong password.
    decoy: Arc<str>,
}

impl Passwords {
    pub fn new() -> anyhow::Result<Self> {
        let cores = available_parallelism().map_or(1, NonZero::get);
        Ok(Self {
            hashing: Bulkhead::new("sign-ins", cores.div_ceil(2), QUEUE_TIMEOUT).into(),
            queue: Bulkhead::new("sign-ins", MAX_QUEUE, Duration::ZERO).into(),
            decoy: hash_now("decoy")?.into(),
        })
    }

    pub async fn hash(&self, password: String) -> Result<String> {
        let password = checked_password(&password)?;
        Ok(self.in_turn(move || hash_now(&password)).await??)
    }

    pub async fn matches(&self, password: String, hash: Option<String>) -> Result<bool> {
        let decoy = self.decoy.clone();
        self.in_turn(move || {
            let checked =
                Argon2::default().verify_password(&bytes(&password), hash.as_deref().unwrap_or(&decoy));
            checked.is_ok() && hash.is_some()
        })
        .await
    }

    async fn in_turn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let busy = |_| Error::Unavailable("Too many people are signing in. Try again soon.".into());
        let _queued = self.queue.enter().await.map_err(busy)?;
        let permit = self.hashing.enter().await.map_err(busy)?;
        // The permit goes with the work, which runs on even if the client hangs up.
        let (outcome, _permit) =
            spawn_blocking(move || (work(), permit)).await.context("hashing panicked")?;
        Ok(outcome)
    }
}

pub fn checked_password(password: &str) -> Result<String> {
    if !LENGTH.contains(&password.chars().count()) {
        let (least, most) = LENGTH.into_inner();
        return Err(Error::Invalid(format!("`password` must have {least} to {most} characters.")));
    }
    Ok(password.to_owned())
}

fn hash_now(password: &str) -> anyhow::Result<String> {
    Ok(Argon2::default().hash_password(&bytes(password))?.to_string())
}

/// Keyboards differ in how they spell "é", and the password must match on all of them.
fn bytes(password: &str) -> Vec<u8> {
    password.nfc().collect::<String>().into_bytes()
}

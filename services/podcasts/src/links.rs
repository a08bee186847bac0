//! Signed links, which open one episode's audio for a short time. Any replica can check one.

use aws_lc_rs::hmac::{self, HMAC_SHA256, Key};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use settings::{PublicUrl, Token};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::audio;
use crate::episodes::Episode;

/// A player asks for ranges until the episode ends, so a link lasts for the episode's length and this much more.
const SPARE_TIME: TimeDelta = TimeDelta::minutes(10);
/// However long the episode claims to be, a link that is passed on soon stops working.
const LONGEST_LIFE: TimeDelta = TimeDelta::hours(4);

#[derive(Clone)]
pub struct Links(Key);

#[derive(Serialize, ToSchema)]
pub struct Link {
    url: String,
    expires_at: DateTime<Utc>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Signed {
    /// Part of a signed link.
    expires: Option<i64>,
    /// Part of a signed link.
    signature: Option<String>,
}

impl Links {
    /// The key is a secret that every replica has, and that neither the gateway nor a client sees.
    pub fn new(secret: &Token) -> Self {
        Self(Key::new(HMAC_SHA256, secret.reveal().as_bytes()))
    }

    pub fn sign(&self, episode: &Episode, public_url: &PublicUrl) -> Link {
        let length = TimeDelta::seconds(episode.duration_seconds.unwrap_or(0).into());
        let expires_at = Utc::now().trunc_subsecs(0) + LONGEST_LIFE.min(length + SPARE_TIME);
        let unsigned = unsigned(episode.id, expires_at.timestamp());
        let signature = URL_SAFE_NO_PAD.encode(hmac::sign(&self.0, unsigned.as_bytes()));
        Link { url: public_url.absolute(&format!("{unsigned}&signature={signature}")), expires_at }
    }

    /// False if the request has no signature, and an error if it has a bad one.
    pub fn admits(&self, episode_id: Uuid, signed: &Signed) -> Result<bool> {
        let (Some(expires), Some(signature)) = (signed.expires, &signed.signature) else { return Ok(false) };
        let signature = URL_SAFE_NO_PAD.decode(signature).unwrap_or_default();
        if hmac::verify(&self.0, unsigned(episode_id, expires).as_bytes(), &signature).is_err() {
            return Err(Error::Forbidden("The link's signature is not valid.".into()));
        }
        if expires < Utc::now().timestamp() {
            return Err(Error::Forbidden("The link has expired. Ask for a new one.".into()));
        }
        Ok(true)
    }
}

fn unsigned(episode_id: Uuid, expires: i64) -> String {
    format!("{}?expires={expires}", audio::path(episode_id))
}

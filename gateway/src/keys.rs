//! Fetches an identity provider's public keys.

use std::time::Duration;

use anyhow::{Context, ensure};
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header, Validation};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::settings::Auth;

/// How far the provider's clock may differ from ours.
pub const LEEWAY_SECONDS: u64 = 5;
/// Short, because a request whose token names an unknown key waits for the fetch.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// Enough for hundreds of keys with their certificates. A larger reply is not a key set.
const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;

pub struct Provider {
    pub auth: Auth,
    http: reqwest::Client,
}

/// A key and its one algorithm. A token that names another, such as HS256 for an RSA key, does not match it.
pub struct PublicKey {
    jwk: Jwk,
    decoding: DecodingKey,
    validation: Validation,
}

#[derive(Deserialize)]
struct KeySet {
    /// Read one by one, so that a key of an unknown kind does not hide the others.
    keys: Vec<serde_json::Value>,
}

impl Provider {
    pub fn new(auth: &Auth) -> anyhow::Result<Self> {
        let is_https = auth.jwks_url.0.scheme() == "https";
        // No connection is kept. Each thread has its own runtime, and a pooled connection would make one
        // thread depend on the runtime of the thread that opened it.
        let http = reqwest::Client::builder().timeout(FETCH_TIMEOUT).pool_max_idle_per_host(0).no_proxy();
        // Plain HTTP must work on a host with no certificates, and HTTPS must not be redirected to it.
        let http = if is_https { http.https_only(true) } else { http.tls_certs_only([]) };
        Ok(Self { auth: auth.clone(), http: http.build().context("cannot make a client for jwks_url")? })
    }

    pub async fn keys(&self) -> anyhow::Result<Vec<PublicKey>> {
        let reply = self.http.get(self.auth.jwks_url.0.clone()).send().await;
        // The URL may hold a secret, so it is kept out of errors, which are logged.
        let mut reply =
            reply.and_then(|reply| reply.error_for_status()).map_err(reqwest::Error::without_url)?;
        let mut document = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
            document.extend(chunk);
            ensure!(document.len() <= MAX_DOCUMENT_BYTES, "the reply is over {MAX_DOCUMENT_BYTES} bytes");
        }
        let set: KeySet = serde_json::from_slice(&document).context("the reply is not a JSON Web Key Set")?;
        let keys = set.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
        Ok(keys.filter_map(|key| PublicKey::new(key, &self.auth)).collect())
    }
}

impl PublicKey {
    fn new(jwk: Jwk, auth: &Auth) -> Option<Self> {
        let algorithm = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => Algorithm::RS256,
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => Algorithm::ES256,
            AlgorithmParameters::OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => Algorithm::EdDSA,
            _ => return None,
        };
        if jwk.common.public_key_use == Some(PublicKeyUse::Encryption) {
            return None;
        }
        let mut validation = Validation::new(algorithm);
        validation.set_issuer(&[&auth.issuer]);
        validation.set_audience(&auth.audience.0);
        // Without this, a token that has no issuer or audience would pass.
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY_SECONDS;
        Some(Self { decoding: DecodingKey::from_jwk(&jwk).ok()?, jwk, validation })
    }

    pub fn may_have_signed(&self, token: &Header) -> bool {
        let id = &self.jwk.common.key_id;
        self.validation.algorithms.contains(&token.alg)
            && (token.kid.is_none() || id.is_none() || token.kid == *id)
    }

    pub fn decode<Claims: DeserializeOwned>(&self, token: &[u8]) -> jsonwebtoken::errors::Result<Claims> {
        Ok(jsonwebtoken::decode(token, &self.decoding, &self.validation)?.claims)
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.jwk == other.jwk
    }
}

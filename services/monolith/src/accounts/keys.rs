//! Signs access tokens, and publishes the keys with which the gateway checks them.

use std::str::FromStr;
use std::sync::Arc;

use anyhow::ensure;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use axum::extract::State;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use chrono::Utc;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use runtime::Json;
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

/// The gateway checks a token without asking us, so a token works for up to this long after its user has signed out.
pub const ACCESS_SECONDS: i64 = 15 * 60;
const ISSUER_AND_AUDIENCE: &str = "pymusic";
const MIN_SECRET_LENGTH: usize = 32;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(jwks))
}

/// The first key signs. The others are only published, so that a key can change with no token refused.
#[derive(Clone)]
pub struct Keys(Arc<[Key]>);

struct Key {
    id: String,
    private: EncodingKey,
    public: String,
}

/// Secrets with commas between them.
impl FromStr for Keys {
    type Err = anyhow::Error;

    fn from_str(secrets: &str) -> anyhow::Result<Self> {
        secrets.split(',').map(|secret| Key::derive(secret.trim())).collect::<anyhow::Result<_>>().map(Self)
    }
}

impl Keys {
    pub fn access_token(&self, user_id: Uuid, role: &str) -> anyhow::Result<String> {
        let key = &self.0[0];
        let header = Header { kid: Some(key.id.clone()), ..Header::new(Algorithm::EdDSA) };
        let now = Utc::now().timestamp();
        let claims = json!({
            "iss": ISSUER_AND_AUDIENCE,
            "aud": ISSUER_AND_AUDIENCE,
            "sub": user_id,
            "role": role,
            "iat": now,
            "exp": now + ACCESS_SECONDS,
        });
        Ok(jsonwebtoken::encode(&header, &claims, &key.private)?)
    }
}

impl Key {
    /// Any 32 random bytes are an Ed25519 key, so a plain secret will do, and nobody has to handle PEM files.
    fn derive(secret: &str) -> anyhow::Result<Self> {
        ensure!(
            secret.len() >= MIN_SECRET_LENGTH,
            "a key needs at least {MIN_SECRET_LENGTH} random characters"
        );
        let pair = Ed25519KeyPair::from_seed_unchecked(digest(&SHA256, secret.as_bytes()).as_ref())?;
        let public = pair.public_key().as_ref();
        Ok(Self {
            id: BASE64.encode(digest(&SHA256, public)),
            private: EncodingKey::from_ed_der(pair.to_pkcs8v1()?.as_ref()),
            public: BASE64.encode(public),
        })
    }
}

/// The public keys that sign access tokens, as a JSON Web Key Set.
#[utoipa::path(get, path = "/.well-known/jwks.json", security(()), responses((status = 200, body = Object)))]
async fn jwks(State(app): State<App>) -> Json<Value> {
    let describe = |key: &Key| json!({ "kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": key.id, "x": key.public });
    Json(json!({ "keys": app.keys.0.iter().map(describe).collect::<Vec<_>>() }))
}

//! Checks access tokens, and remembers the good ones, because a signature costs more than all the rest
//! of a request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use http::HeaderValue;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, get_current_timestamp};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use serde::Deserialize;
use tokio::sync::Mutex;
use tracing::{info, warn};

use crate::keys::{Key, LEEWAY_SECONDS, Provider};
use crate::layers::rate_limit as limits;
use crate::refusal::Refusal;
use crate::settings::Auth;

/// About 30,000 tokens. Past it, those unused for longest are verified again when they come back.
const MEMORY_BYTES: u64 = 32 * 1024 * 1024;
/// What the cache and an identity add to a token's own bytes.
const ENTRY_BYTES: usize = 400;
/// Anyone can invent a key id, so such tokens may cause only one fetch in this time.
const FETCH_GAP: Duration = Duration::from_secs(1);

pub struct Tokens {
    pub provider: Provider,
    /// Empty until the first fetch succeeds.
    trusted: ArcSwapOption<Trusted>,
    /// When a token last caused a fetch. Held during every fetch, so that an older answer cannot win.
    last_demand: Mutex<Option<Instant>>,
}

/// The keys and the tokens that they signed are replaced together, so no token outlives its key.
struct Trusted {
    keys: Vec<Key>,
    verified: Cache<Vec<u8>, Arc<Identity>>,
}

pub struct Identity {
    pub id: HeaderValue,
    pub role: Option<HeaderValue>,
    pub key: limits::Key,
    expires: u64,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: f64,
    /// Another provider's `role` may be a list or an object, which is no reason to refuse its token.
    #[serde(default)]
    role: serde_json::Value,
}

impl Tokens {
    pub fn new(auth: &Auth) -> anyhow::Result<Self> {
        Ok(Self {
            provider: Provider::new(auth)?,
            trusted: ArcSwapOption::empty(),
            last_demand: Mutex::default(),
        })
    }

    pub async fn identify(&self, token: &[u8]) -> Result<Arc<Identity>, Refusal> {
        if let Some(identity) = self.trusted.load().as_ref().and_then(|trusted| trusted.recall(token)) {
            return Ok(identity);
        }
        // Boxed, so that the many requests with a known token do not carry this large future.
        Box::pin(self.verify(token)).await
    }

    async fn verify(&self, token: &[u8]) -> Result<Arc<Identity>, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(refusal)?;
        if let Some(verdict) = self.trusted.load().as_ref().and_then(|trusted| trusted.verify(token, &header))
        {
            return verdict;
        }
        self.fetch_on_demand().await;
        let trusted = self.trusted.load_full().ok_or(Refusal::NoKeys)?;
        trusted.verify(token, &header).unwrap_or(Err(Refusal::BadToken("is not signed by a known key")))
    }

    /// The provider may have a new key.
    async fn fetch_on_demand(&self) {
        let asked = Instant::now();
        let mut last = self.last_demand.lock().await;
        let gap = if self.trusted.load().is_some() { FETCH_GAP } else { Duration::ZERO };
        if last.is_none_or(|last| last + gap < asked) {
            *last = Some(Instant::now());
            self.fetch().await;
        }
    }

    /// Notices withdrawn keys. Returns whether the provider answered.
    pub async fn refresh(&self) -> bool {
        let _only_fetch = self.last_demand.lock().await;
        self.fetch().await
    }

    async fn fetch(&self) -> bool {
        match self.provider.keys().await {
            Ok(keys) if self.trusted.load().as_ref().is_some_and(|trusted| trusted.keys == keys) => {}
            Ok(keys) => {
                info!(keys = keys.len(), "the token keys changed");
                self.trusted.store(Some(Arc::new(Trusted::new(keys))));
            }
            Err(error) => {
                warn!("cannot fetch the token keys, so the last ones stay in use: {error:#}");
                return false;
            }
        }
        true
    }
}

impl Trusted {
    fn new(keys: Vec<Key>) -> Self {
        let verified = Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|token: &Vec<u8>, _| (token.len() + ENTRY_BYTES) as u32)
            .max_capacity(MEMORY_BYTES);
        Self { keys, verified: verified.build() }
    }

    fn recall(&self, token: &[u8]) -> Option<Arc<Identity>> {
        let identity = self.verified.get(token)?;
        if identity.expires < get_current_timestamp() {
            self.verified.invalidate(token);
            return None;
        }
        Some(identity)
    }

    /// `None` if the token may be from a key that we do not have.
    fn verify(&self, token: &[u8], header: &Header) -> Option<Result<Arc<Identity>, Refusal>> {
        let claims = self.keys.iter().filter(|key| key.may_have_signed(header)).find_map(|key| {
            match key.decode::<Claims>(token) {
                // A token that names no key may be from the next one.
                Err(error) if header.kid.is_none() && *error.kind() == ErrorKind::InvalidSignature => None,
                decoded => Some(decoded),
            }
        })?;
        let identity = claims.map_err(refusal).and_then(Identity::new).map(Arc::new);
        Some(identity.inspect(|identity| self.verified.insert(token.to_vec(), identity.clone())))
    }
}

impl Identity {
    fn new(claims: Claims) -> Result<Self, Refusal> {
        // A header loses its outer spaces on the way, and " ada" must not become "ada".
        let header =
            |text: &str| HeaderValue::from_str(text).ok().filter(|_| !text.is_empty() && text.trim() == text);
        Ok(Self {
            id: header(&claims.sub)
                .ok_or(Refusal::BadToken("has a `sub` that cannot be sent in a header"))?,
            role: claims.role.as_str().and_then(header),
            key: limits::Key::of(&claims.sub),
            expires: (claims.exp as u64).saturating_add(LEEWAY_SECONDS),
        })
    }

    pub fn is_admin(&self) -> bool {
        self.role.as_ref().is_some_and(|role| role == "admin")
    }
}

fn refusal(error: jsonwebtoken::errors::Error) -> Refusal {
    Refusal::BadToken(match error.kind() {
        ErrorKind::ExpiredSignature => "has expired",
        ErrorKind::ImmatureSignature => "is not valid yet",
        ErrorKind::InvalidSignature => "has a wrong signature",
        ErrorKind::InvalidIssuer => "is from another issuer",
        ErrorKind::InvalidAudience => "is for another audience",
        _ => "is not a signed JWT with `sub`, `iss`, `aud` and `exp`",
    })
}

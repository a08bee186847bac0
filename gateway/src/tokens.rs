//! Checks access tokens, and caches the valid ones, because checking a signature costs more than all
//! the rest of a request.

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

use crate::keys::{LEEWAY_SECONDS, Provider, PublicKey};
use crate::rate_limit::LimitKey;
use crate::refusal::Refusal;
use crate::settings::Auth;

/// The size of the cache: about 30,000 tokens. Beyond that, the least recently used are evicted.
const CACHE_BYTES: u64 = 32 * 1024 * 1024;
/// The memory that a cache entry takes beyond the token itself.
const ENTRY_BYTES: usize = 400;
/// The least time between two fetches caused by unknown key ids. Anyone can send a token with a made-up one.
const FETCH_GAP: Duration = Duration::from_secs(1);

pub struct Verifier {
    pub provider: Provider,
    /// Empty until the first fetch succeeds.
    trusted: ArcSwapOption<Trusted>,
    /// When a token last caused a fetch. Every fetch holds this lock, so that a slow one cannot overwrite
    /// the newer keys of a later one.
    last_demand: Mutex<Option<Instant>>,
}

/// The keys and the cache are replaced together, so a token stops working when its key is withdrawn.
struct Trusted {
    keys: Vec<PublicKey>,
    verified: Cache<Vec<u8>, Arc<Identity>>,
}

pub struct Identity {
    pub id: HeaderValue,
    pub role: Option<HeaderValue>,
    pub key: LimitKey,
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

impl Verifier {
    pub fn new(auth: &Auth) -> anyhow::Result<Self> {
        Ok(Self {
            provider: Provider::new(auth)?,
            trusted: ArcSwapOption::empty(),
            last_demand: Mutex::default(),
        })
    }

    /// The identity in a token that was verified earlier and has not expired.
    pub fn cached(&self, token: &[u8]) -> Option<Arc<Identity>> {
        self.trusted.load().as_ref()?.cached(token)
    }

    /// Checks the signature and the claims. If the token names an unknown key, it fetches the keys first.
    pub async fn verify(&self, token: &[u8]) -> Result<Arc<Identity>, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(refusal)?;
        if let Some(verdict) = self.trusted.load().as_ref().and_then(|trusted| trusted.verify(token, &header))
        {
            return verdict;
        }
        self.fetch_on_demand().await;
        let trusted = self.trusted.load_full().ok_or(Refusal::NoKeys)?;
        trusted.verify(token, &header).unwrap_or(Err(Refusal::BadToken("is not signed by a known key")))
    }

    /// Fetches the keys, unless a fetch began less than `FETCH_GAP` ago. Until there are keys, there is no gap.
    async fn fetch_on_demand(&self) {
        let asked = Instant::now();
        let mut last = self.last_demand.lock().await;
        let gap = if self.trusted.load().is_some() { FETCH_GAP } else { Duration::ZERO };
        if last.is_none_or(|last| last + gap < asked) {
            *last = Some(Instant::now());
            let _ = self.fetch().await;
        }
    }

    /// The periodic fetch, which is how a withdrawn key is noticed.
    pub async fn refresh(&self) -> anyhow::Result<()> {
        let _only_fetch = self.last_demand.lock().await;
        self.fetch().await
    }

    async fn fetch(&self) -> anyhow::Result<()> {
        let warn = |error: &_| warn!("cannot fetch the token keys, so the last ones stay in use: {error:#}");
        let keys = self.provider.keys().await.inspect_err(warn)?;
        if self.trusted.load().as_ref().is_none_or(|trusted| trusted.keys != keys) {
            info!(keys = keys.len(), "the token keys changed");
            self.trusted.store(Some(Arc::new(Trusted::new(keys))));
        }
        Ok(())
    }
}

impl Trusted {
    fn new(keys: Vec<PublicKey>) -> Self {
        let verified = Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|token: &Vec<u8>, _| (token.len() + ENTRY_BYTES) as u32)
            .max_capacity(CACHE_BYTES);
        Self { keys, verified: verified.build() }
    }

    fn cached(&self, token: &[u8]) -> Option<Arc<Identity>> {
        let identity = self.verified.get(token)?;
        if identity.expires < get_current_timestamp() {
            self.verified.invalidate(token);
            return None;
        }
        Some(identity)
    }

    /// `None` if no known key can have signed the token.
    fn verify(&self, token: &[u8], header: &Header) -> Option<Result<Arc<Identity>, Refusal>> {
        let claims = self.keys.iter().filter(|key| key.may_have_signed(header)).find_map(|key| {
            match key.decode::<Claims>(token) {
                // A token with no `kid` is tried against each key in turn.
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
        // HTTP trims the spaces around a header's value, so the user " ada" would arrive as "ada".
        let header =
            |text: &str| HeaderValue::from_str(text).ok().filter(|_| !text.is_empty() && text.trim() == text);
        Ok(Self {
            id: header(&claims.sub)
                .ok_or(Refusal::BadToken("has a `sub` that cannot be sent in a header"))?,
            role: claims.role.as_str().and_then(header),
            key: LimitKey::of(&claims.sub),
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

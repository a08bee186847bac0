//! What the gateway reads from a request's headers, and what it vouches for in them.

use http::header::{AUTHORIZATION, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use server::headers::{GATEWAY_TOKEN, USER_ID, USER_ROLE};

use crate::layers::client::Client;
use crate::refusal::Refusal;
use crate::tokens::Identity;

// These are under the limits of hyper and most other servers, with room for the headers that we add.
// So the client gets our clear refusal, and not an upstream's bare one.
pub const MAX_TARGET_BYTES: usize = 8 * 1024;
pub const MAX_HEADER_BYTES: usize = 16 * 1024;
pub const MAX_HEADERS: usize = 80;

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

pub fn check_size<B>(request: &Request<B>) -> Result<(), Refusal> {
    if request.uri().path_and_query().is_some_and(|target| target.as_str().len() > MAX_TARGET_BYTES) {
        return Err(Refusal::LongTarget);
    }
    let bytes: usize = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if bytes > MAX_HEADER_BYTES || request.headers().len() > MAX_HEADERS {
        return Err(Refusal::LargeHeaders);
    }
    Ok(())
}

pub fn bearer_token(headers: &HeaderMap) -> Result<Option<&[u8]>, Refusal> {
    let mut values = headers.get_all(AUTHORIZATION).into_iter();
    let Some(value) = values.next() else { return Ok(None) };
    // With two, an upstream might read the one that we did not check.
    match (value.as_bytes().split_at_checked("Bearer ".len()), values.next()) {
        (Some((scheme, token)), None) if scheme.eq_ignore_ascii_case(b"Bearer ") => {
            Ok(Some(token.trim_ascii()))
        }
        _ => Err(Refusal::BadToken("must come in one header, as `Authorization: Bearer TOKEN`")),
    }
}

/// Replaces what the client says of itself with what the gateway knows.
pub fn vouch(headers: &mut HeaderMap, client: Client, user: Option<&Identity>, token: Option<&HeaderValue>) {
    let is_forged = |name: &&HeaderName| is_reserved(name.as_str(), client.is_behind_proxy);
    while let Some(name) = headers.keys().find(is_forged).cloned() {
        headers.remove(name);
    }
    headers.insert(FORWARDED_FOR, client.address);
    headers.entry(FORWARDED_PROTO).or_insert(HeaderValue::from_static("http"));
    if let Some(host) = headers.get(HOST).cloned() {
        headers.entry(FORWARDED_HOST).or_insert(host);
    }
    if let Some(user) = user {
        headers.insert(USER_ID, user.id.clone());
        if let Some(role) = &user.role {
            headers.insert(USER_ROLE, role.clone());
        }
    }
    if let Some(token) = token {
        headers.insert(GATEWAY_TOKEN, token.clone());
    }
}

fn is_reserved(name: &str, is_behind_proxy: bool) -> bool {
    // Servers in the CGI tradition read `x_user_id` as `x-user-id`.
    if name.contains('_') {
        return is_reserved(&name.replace('_', "-"), false);
    }
    matches!(
        name,
        "x-user-id" | "x-user-role" | "x-gateway-token" | "x-timeout-ms" | "x-real-ip" | "forwarded"
    ) || (!is_behind_proxy && name.starts_with("x-forwarded-"))
}

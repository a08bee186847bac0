//! Sets the headers that an upstream trusts, after removing any that the client sent under those names.

use http::header::HOST;
use http::{HeaderName, HeaderValue};
use server::headers::{GATEWAY_TOKEN, TIMEOUT_MS, USER_ID, USER_ROLE};

use super::client::{Client, FORWARDED_FOR};
use super::{auth, route};
use crate::middleware::Request;
use crate::refusal::Refusal;
use crate::state::State;

const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
static GATEWAYS_OWN: [HeaderName; 4] = [USER_ID, USER_ROLE, GATEWAY_TOKEN, TIMEOUT_MS];

pub fn set(state: &State, request: &mut Request) -> Result<(), Refusal> {
    let (client, user) = (Client::of(request).clone(), auth::user(request).cloned());
    let timeout_ms = route::of(request)?.timeout_ms.clone();
    let headers = request.headers_mut();

    let is_forged = |name: &&HeaderName| is_reserved(name.as_str(), client.is_behind_proxy);
    while let Some(name) = headers.keys().find(is_forged).cloned() {
        headers.remove(name);
    }
    headers.insert(TIMEOUT_MS, timeout_ms);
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
    if let Some(token) = &state.upstream_token {
        headers.insert(GATEWAY_TOKEN, token.clone());
    }
    Ok(())
}

/// Whether the sender may not set this header. Only a trusted proxy may send `X-Forwarded-*`.
fn is_reserved(name: &str, is_behind_proxy: bool) -> bool {
    // CGI and WSGI servers read `x_user_id` as `x-user-id`.
    if name.contains('_') {
        return is_reserved(&name.replace('_', "-"), false);
    }
    GATEWAYS_OWN.iter().any(|own| own.as_str() == name)
        || matches!(name, "x-real-ip" | "forwarded")
        || (!is_behind_proxy && name.starts_with("x-forwarded-"))
}

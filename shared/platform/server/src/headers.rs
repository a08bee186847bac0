//! The headers that the gateway sets and the services read.

use http::HeaderName;

/// The `sub` of the caller's access token. Trust it only if the request also has the right [`GATEWAY_TOKEN`].
pub const USER_ID: HeaderName = HeaderName::from_static("x-user-id");
/// The `role` of the caller's access token.
pub const USER_ROLE: HeaderName = HeaderName::from_static("x-user-role");
/// A secret which proves that the request came through the gateway.
pub const GATEWAY_TOKEN: HeaderName = HeaderName::from_static("x-gateway-token");
/// How many milliseconds the caller waits, from the end of the request to the reply's headers.
pub const TIMEOUT_MS: HeaderName = HeaderName::from_static("x-timeout-ms");
/// Identifies one request in the logs of every service that it reaches.
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// The W3C trace context.
pub const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

pub mod client;
pub mod cors;
pub mod metrics;
pub mod rate_limit;
pub mod trace;
pub mod upstream_headers;

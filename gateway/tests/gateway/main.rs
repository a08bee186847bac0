//! The gateway's own binary, in front of mock upstreams and a mock identity provider.

mod cors;
mod harness;
// Elsewhere the certificates come from the system's store, which a test cannot add to.
#[cfg(target_os = "linux")]
mod https;
mod keys;
mod lifecycle;
mod limits;
mod mocks;
mod routing;
mod settings;
mod telemetry;
mod tokens;

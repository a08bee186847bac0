//! The accept loop. The gateway's tests cover its caps.

mod slow_clients;
mod stopping;

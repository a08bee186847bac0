//! The test tools do what the other tests count on.

mod link;
mod servers;

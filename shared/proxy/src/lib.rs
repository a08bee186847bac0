//! Streaming reverse proxy with a breaker for each replica.

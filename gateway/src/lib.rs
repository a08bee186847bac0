//! API gateway: routing, tokens and rate limits.

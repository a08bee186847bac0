//! API gateway: routing, tokens and rate limits.

fn main() {}

//! Artists, releases, orders and statistics.

fn main() {}

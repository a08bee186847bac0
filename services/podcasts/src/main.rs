//! Shows, episodes, feeds and paid subscriptions.

fn main() {}

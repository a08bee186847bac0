//! Web pages and the operator's API.

fn main() {}

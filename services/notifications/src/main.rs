//! Follows, notifications and e-mail.

fn main() {}

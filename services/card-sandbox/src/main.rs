//! A local card provider that speaks the PaymentIntents API.

fn main() {}

//! The Kafka topics. Each holds the events of one kind of thing, keyed by that thing's id.

pub const USERS: &str = "pymusic.users";
pub const EPISODES: &str = "pymusic.episodes";
/// Also their artists' new names, keyed by the artist.
pub const RELEASES: &str = "pymusic.releases";
pub const ORDERS: &str = "pymusic.orders";
pub const SUBSCRIPTIONS: &str = "pymusic.subscriptions";
pub const PAYMENTS: &str = "pymusic.payments";
pub const PLAYS: &str = "pymusic.plays";

pub const ALL: [&str; 7] = [USERS, EPISODES, RELEASES, ORDERS, SUBSCRIPTIONS, PAYMENTS, PLAYS];

//! Shows, episodes, feeds and paid subscriptions.

//! Artists, releases, orders and statistics.

//! Accounts, catalogue, playlists, library, plays and the home page.

fn main() {}

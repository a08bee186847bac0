//! Runs Py.Music without Docker, and operates it.

fn main() {}

//! Rebuilds the crate when a migration is added, so that it is embedded.

fn main() {
    println!("cargo:rerun-if-changed=migrations");
}

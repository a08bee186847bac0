//! Whoever takes one pattern crate builds only what that pattern needs.

use std::process::Command;

use crate::root;

#[test]
fn the_patterns_that_use_no_kafka_build_without_it() {
    for pattern in ["saga", "idempotency", "breaker", "worker", "pg"] {
        assert!(!builds(&["--package", pattern], "rdkafka"), "{pattern} builds librdkafka");
    }
    assert!(builds(&["--package", "events"], "rdkafka"));
}

#[test]
fn only_the_services_that_use_kafka_link_it() {
    for service in system::services() {
        assert_eq!(builds(&["--package", service.name], "rdkafka"), service.kafka, "{}", service.name);
    }
}

#[test]
fn an_outbox_without_cdc_builds_no_replication_client() {
    assert!(!builds(&["--package", "outbox", "--no-default-features"], "pgwire-replication"));
    assert!(builds(&["--package", "outbox"], "pgwire-replication"));
}

/// Whether a build with these arguments includes `library`. Nothing is compiled or downloaded.
fn builds(arguments: &[&str], library: &str) -> bool {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--frozen", "--edges", "no-dev", "--prefix", "none"]).args(arguments);
    let tree = tree.current_dir(root()).output().unwrap();
    assert!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
    String::from_utf8_lossy(&tree.stdout).lines().any(|line| line.split(' ').next() == Some(library))
}

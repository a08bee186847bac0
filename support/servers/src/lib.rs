//! A private PostgreSQL and Apache Kafka, as child processes.

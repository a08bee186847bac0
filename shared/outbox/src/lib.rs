//! Transactional outbox for PostgreSQL and Kafka.

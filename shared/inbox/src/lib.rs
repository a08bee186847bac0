//! Idempotent Kafka consumer with retries by key and dead letters.

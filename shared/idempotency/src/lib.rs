//! Idempotency keys with stored replies, for axum and PostgreSQL.

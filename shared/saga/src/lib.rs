//! Orchestrated sagas whose state lives in PostgreSQL.

//! A small service that uses the outbox and the inbox on their own.

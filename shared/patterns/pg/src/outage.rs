//! Tells a failure of the database from a failure of one statement.

/// The SQLSTATEs, or their classes, that say nothing about the statement that met them.
const TRANSIENT: [&str; 8] = [
    "08",    // the connection failed
    "25006", // a failover has left us on a read-only standby
    "25P03", // our process was idle in a transaction for too long
    "40",    // a deadlock, or a serialisation failure
    "53",    // no disk, memory or connections left
    "55P03", // a wait for a lock timed out
    "57",    // a statement timed out, or the server is stopping or starting
    "58",    // the server's disk failed
];

/// Whether the database is at fault and not the statement, so that the same statement may succeed later.
pub fn is_database_outage(error: &sqlx::Error) -> bool {
    use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
    match error {
        Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed => true,
        Database(error) => {
            error.code().is_some_and(|code| TRANSIENT.iter().any(|class| code.starts_with(class)))
        }
        _ => false,
    }
}

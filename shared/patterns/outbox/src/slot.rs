//! Opens a logical replication stream of the table's inserts.
//!
//! Its slot is temporary: the server drops it with the connection. The table holds whatever was not sent, so
//! there is no position to keep, and a relay that is gone can never fill the server's disk with its log.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use pgwire_replication::{ReplicationClient, ReplicationConfig};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, PgPool};
use tokio::time::{sleep, timeout};
use tracing::warn;
use uuid::Uuid;

use crate::Error;
use crate::table::SLOT_PREFIX;

const PUBLICATION: &str = "outbox";
/// Making a slot waits for every open write on the server, which keeps its log meanwhile. `lock_timeout` ends that
/// wait, and we try again later. The other two timeouts make the server drop the slot of a frozen relay.
const SERVER_TIMEOUTS: &str = "-c lock_timeout=10s -c wal_sender_timeout=10s -c idle_session_timeout=10s";
/// Covers the connection and the server's waits.
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// The relay polls meanwhile, so there is no hurry.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// How often the server hears how far we have read, well within `wal_sender_timeout`.
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// Messages read ahead. Few, since each may be as large as an event.
const READ_AHEAD: usize = 128;

/// How to reach the server for replication.
#[derive(Clone)]
pub(crate) struct Replication {
    pool: PgPool,
    config: ReplicationConfig,
}

/// A replication connection, which is closed at once when dropped, whatever it is waiting for.
pub(crate) struct Stream(pub ReplicationClient);

impl Drop for Stream {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Replication {
    /// Makes sure that the server, the role and the address allow replication.
    pub async fn check(pool: &PgPool, database_url: &str) -> Result<Self, Error> {
        let options: PgConnectOptions = database_url.parse()?;
        let (logical, pool_has_tls): (bool, bool) = sqlx::query_as(
            "select current_setting('wal_level') = 'logical',
                    exists (select from pg_stat_ssl where pid = pg_backend_pid() and ssl)",
        )
        .fetch_one(pool)
        .await?;
        if !logical {
            return Err(Error::NoLogicalReplication);
        }
        let expects_tls = match options.get_ssl_mode() {
            PgSslMode::Disable => false,
            PgSslMode::Allow | PgSslMode::Prefer => pool_has_tls,
            PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull => true,
        };
        if expects_tls {
            return Err(Error::ReplicationWithoutTls);
        }
        let replication = Self { pool: pool.clone(), config: config(&options) };
        timeout(OPEN_TIMEOUT, replication.connect("")).await.map_err(failed)??;
        Ok(replication)
    }

    /// Makes a slot and starts its stream, however many attempts that takes.
    pub async fn open(self) -> Stream {
        loop {
            match timeout(OPEN_TIMEOUT, self.try_open()).await.map_err(failed).flatten() {
                Ok(stream) => return stream,
                Err(error) => {
                    warn!(%error, "the outbox relay has no replication slot yet, and polls meanwhile")
                }
            }
            sleep(RETRY_AFTER).await;
        }
    }

    async fn try_open(&self) -> Result<Stream, Error> {
        let slot = format!("{SLOT_PREFIX}{}", Uuid::new_v4().simple());
        let mut stream = self.connect(&slot).await?;
        let create =
            format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput (SNAPSHOT 'nothing')");
        stream.0.simple_query(&create).await.map_err(failed)?;
        stream.0.start().await.map_err(failed)?;
        stream.0.wait_started().await.map_err(failed)?;
        Ok(stream)
    }

    async fn connect(&self, slot: &str) -> Result<Stream, Error> {
        // A slot can use only a publication that existed when the slot was made.
        sqlx::query(
            "do $$ begin
                 create publication outbox for table outbox (position, topic, key, payload) with (publish = 'insert');
             exception when duplicate_object or unique_violation then null;
             end $$",
        )
        .execute(&self.pool)
        .await?;
        let mut config = self.config.clone();
        config.slot = slot.to_owned();
        let mut stream = Stream(ReplicationClient::connect_gated(config).await.map_err(failed)?);
        stream.0.identify_system().await.map_err(failed)?;
        Ok(stream)
    }
}

fn config(options: &PgConnectOptions) -> ReplicationConfig {
    let host = options.get_socket().map_or(options.get_host().into(), |folder| folder.to_string_lossy());
    // The options give their password out only as part of a URL.
    let url = options.to_url_lossy();
    let password = percent_decode_str(url.password().unwrap_or_default()).decode_utf8_lossy();
    let user = options.get_username();
    ReplicationConfig::new(host, user, password, options.get_database().unwrap_or(user), "", PUBLICATION)
        .with_port(options.get_port())
        .with_options(SERVER_TIMEOUTS)
        .with_binary(true)
        .with_status_interval(REPORT_EVERY)
        .with_wakeup_interval(REPORT_EVERY)
        .with_buffer_size(READ_AHEAD)
}

fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Replication(Box::new(cause))
}

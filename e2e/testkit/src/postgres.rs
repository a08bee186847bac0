//! PostgreSQL servers, and fresh databases on them.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use servers::Process;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool};
use tokio::sync::{Mutex, OnceCell};
use uuid::Uuid;

use crate::{Link, Scratch};

/// An empty database, with the superuser's rights.
pub struct Database {
    pub pool: PgPool,
    pub url: String,
    address: SocketAddr,
}

impl Database {
    /// A database on the server that the whole test binary shares.
    pub async fn new() -> Self {
        static SHARED: OnceCell<Postgres> = OnceCell::const_new();
        SHARED.get_or_init(|| Postgres::private(&[])).await.database().await
    }

    /// The server's address, for [`Link::to`].
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// This database's URL by way of a link to its server.
    pub fn through(&self, link: &Link) -> String {
        self.url.replace(&self.address.to_string(), &link.address().to_string())
    }
}

/// A server for one test to break or to set up in its own way. It stops when this is dropped.
pub struct Postgres {
    process: Mutex<Option<Process>>,
    server: servers::Postgres,
    scratch: Scratch,
}

impl Postgres {
    /// `settings` are such as `wal_level=minimal`.
    pub async fn private(settings: &[&str]) -> Self {
        let scratch = Scratch::new();
        let (dir, log) = (scratch.path().join("postgres"), scratch.path().join("postgres.log"));
        let password = Uuid::new_v4().simple().to_string();
        let server = servers::Postgres::prepare(&dir, &log, scratch.base_port(), &password).await;
        let mut server = server.expect("PostgreSQL is set up");
        server.settings.extend(settings.iter().map(ToString::to_string));
        let postgres = Self { process: Mutex::default(), server, scratch };
        postgres.start().await;
        postgres
    }

    pub async fn database(&self) -> Database {
        let name = format!("test_{}", Uuid::new_v4().simple());
        let mut admin = PgConnection::connect(&self.server.url("postgres")).await.expect("a connection");
        let create = AssertSqlSafe(format!("create database {name}"));
        sqlx::raw_sql(create).execute(&mut admin).await.expect("a new database");
        admin.close().await.expect("a clean close");
        let url = self.server.url(&name);
        let pool = PgPool::connect(&url).await.expect("a pool");
        Database { pool, url, address: (Ipv4Addr::LOCALHOST, self.scratch.base_port()).into() }
    }

    /// Starts it on the same data and port, and waits until it is ready.
    pub async fn start(&self) {
        let mut running = self.process.lock().await;
        if running.is_none() {
            let process = running.insert(self.server.spawn().expect("PostgreSQL starts"));
            process.wait_until(|| self.server.is_ready()).await.expect("PostgreSQL gets ready");
        }
    }

    pub fn folder(&self) -> PathBuf {
        self.scratch.path().join("postgres")
    }

    /// SIGKILL.
    pub async fn kill(&self) {
        self.process.lock().await.take();
    }
}

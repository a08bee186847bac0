//! The system under test, and what a test may do to it.

use std::collections::BTreeSet;
use std::process::{Command, Output};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use rdkafka::ClientConfig;
use serde_json::{Value, json};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::RwLock;
use tokio::task::spawn_blocking;

use crate::stack::{Stack, succeeded};
use crate::{Client, Mail, User, eventually, mail};

static SHARED: LazyLock<(Arc<Stack>, Value)> = LazyLock::new(|| with_status(Stack::shared()));
/// Tests that break things write-lock this, so each of them runs alone.
static EXCLUSIVE: RwLock<()> = RwLock::const_new(());
/// Whether the last test had the shared stack to itself. If so, breakers that it opened may stay open for some seconds.
static NEEDS_RECOVERY: tokio::sync::Mutex<bool> = tokio::sync::Mutex::const_new(false);

pub struct System {
    stack: Arc<Stack>,
    /// What `pymusic status --json` said at the start.
    pub about: Value,
    /// The processes that this test has killed or frozen.
    to_restart: Mutex<BTreeSet<String>>,
    is_exclusive: bool,
    _lock: Box<dyn Send + Sync>,
}

impl System {
    /// The stack that all tests share, with two replicas of each service. Make your own users in it.
    pub async fn shared() -> Self {
        Self::on_shared_stack(false, Box::new(EXCLUSIVE.read().await)).await
    }

    /// The same stack, with no other test running. Killed and frozen processes come back when this is dropped.
    pub async fn exclusive() -> Self {
        Self::on_shared_stack(true, Box::new(EXCLUSIVE.write().await)).await
    }

    /// A new stack, started with these flags and settings, for a test that must do what cannot be undone.
    pub async fn private(flags: &[&str], settings: &[(&str, &str)]) -> Self {
        let lock = Box::new(EXCLUSIVE.write().await);
        Self::new(with_status(Stack::start(flags, settings)), true, lock)
    }

    /// A second private stack, to compare with this one.
    pub fn beside(&self, flags: &[&str]) -> Self {
        Self::new(with_status(Stack::start(flags, &[])), true, Box::new(()))
    }

    async fn on_shared_stack(is_exclusive: bool, lock: Box<dyn Send + Sync>) -> Self {
        let system = Self::new(SHARED.clone(), is_exclusive, lock);
        let mut needs_recovery = NEEDS_RECOVERY.lock().await;
        if *needs_recovery {
            system.recovered().await;
        }
        *needs_recovery = is_exclusive;
        system
    }

    fn new((stack, about): (Arc<Stack>, Value), is_exclusive: bool, lock: Box<dyn Send + Sync>) -> Self {
        Self { stack, about, to_restart: Mutex::default(), is_exclusive, _lock: lock }
    }

    pub fn gateway(&self) -> &str {
        text(&self.about["gateway"])
    }

    pub fn anonymous(&self) -> Client {
        Client::new(self.gateway())
    }

    pub async fn sign_up(&self, name: &str) -> User {
        User::sign_up(&self.anonymous(), name).await
    }

    pub async fn admin(&self) -> Client {
        let tokens = self.anonymous().post("/auth/login", self.about["admin"].clone()).await.expect(200);
        self.anonymous().with_token(text(&tokens["access_token"]))
    }

    /// Calls the internal listener of the service's first replica, as another service would.
    pub fn internal(&self, service: &str) -> Client {
        Client::new(text(&self.about["internal"][service][0])).with_token(text(&self.about["internal_token"]))
    }

    pub fn database(&self, service: &str) -> PgPool {
        let pool = PgPoolOptions::new().max_connections(4);
        pool.connect_lazy(text(&self.about["databases"][service])).expect("a database's URL")
    }

    pub fn kafka(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", text(&self.about["kafka"])).clone()
    }

    /// What `pymusic status --json` says now.
    pub fn status(&self) -> Value {
        self.stack.status()
    }

    /// What all the replicas of these services hold in memory now.
    pub fn resident_megabytes(&self, services: &[&str]) -> usize {
        let status = self.status();
        let ids = services.iter().flat_map(|name| status["processes"][name].as_array().expect("a service"));
        let ids = ids.map(Value::to_string).collect::<Vec<_>>().join(",");
        let sizes = succeeded(Command::new("ps").args(["-o", "rss=", "-p", &ids]).output().expect("ps runs"));
        sizes.split_whitespace().map(|size| size.parse::<usize>().expect("a size")).sum::<usize>() / 1024
    }

    pub async fn mails_to(&self, user: &User) -> Vec<Mail> {
        mail::to(text(&self.about["mail"]), &user.email).await
    }

    /// `pymusic ARGUMENTS` for this stack, not yet started.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.stack.command(arguments)
    }

    /// Runs `pymusic ARGUMENTS`, which may fail.
    pub async fn try_pymusic(&self, arguments: &[&str]) -> Output {
        let mut command = self.command(arguments);
        spawn_blocking(move || command.output()).await.expect("no panic").expect("pymusic runs")
    }

    /// Runs `pymusic ARGUMENTS`, which must succeed, and returns what it printed.
    pub async fn pymusic(&self, arguments: &[&str]) -> String {
        succeeded(self.try_pymusic(arguments).await)
    }

    /// SIGKILL. `name` is a service, one replica such as `podcasts.1`, `kafka` or `postgres`.
    pub async fn kill(&self, name: &str) {
        self.control("kill", name).await;
    }

    /// SIGTERM. Returns how each replica ended.
    pub async fn stop(&self, name: &str) -> String {
        self.control("stop", name).await
    }

    pub async fn start(&self, name: &str) {
        self.pymusic(&["start", name]).await;
    }

    /// SIGSTOP.
    pub async fn pause(&self, name: &str) {
        self.control("pause", name).await;
    }

    pub async fn resume(&self, name: &str) {
        self.pymusic(&["resume", name]).await;
    }

    /// Sets the demo's switches, such as `{"pause_relay": true}`. An empty object clears them.
    pub async fn faults(&self, service: &str, faults: Value) {
        assert!(self.is_exclusive, "a test that sets faults must take System::exclusive()");
        self.admin().await.put(&format!("/admin/faults/{service}")).json(faults).await.expect(200);
    }

    /// Waits until no event is unsent, unread or parked, and no saga is open. After that, a test can assert
    /// that something did not happen.
    pub async fn settled(&self) {
        assert!(self.is_exclusive, "other tests would keep the system busy, so take System::exclusive()");
        let admin = self.admin().await;
        let status = || async { admin.get("/admin/status").await.json() };
        eventually(status, |status| status["settled"] == json!(true)).await;
    }

    /// Waits until every replica answers, and no breaker is open.
    pub async fn recovered(&self) {
        let admin = self.admin().await;
        let status = || async { admin.get("/admin/status").await.json()["services"].take() };
        let is_healthy = |replica: &Value| {
            replica["breakers"]
                .as_object()
                .is_some_and(|breakers| breakers.values().all(|state| state != "open"))
        };
        let all = |list: &Value, holds: &dyn Fn(&Value) -> bool| {
            list.as_array().is_some_and(|list| list.iter().all(holds))
        };
        eventually(status, |services| all(services, &|service| all(&service["replicas"], &is_healthy))).await;
    }

    async fn control(&self, how: &str, name: &str) -> String {
        assert!(
            self.is_exclusive,
            "a test that kills, stops or pauses a process must take System::exclusive()"
        );
        self.to_restart.lock().expect("no panic under the lock").insert(name.to_owned());
        self.pymusic(&[how, name]).await
    }
}

impl Drop for System {
    fn drop(&mut self) {
        if thread::panicking() {
            let logs = self.command(&["logs"]).output().map(|output| output.stdout).unwrap_or_default();
            let logs = String::from_utf8_lossy(&logs);
            let warnings: Vec<_> = logs.lines().filter(|line| is_warning(line)).collect();
            let last = &warnings[warnings.len().saturating_sub(30)..];
            eprintln!("The stack's last warnings:\n{}", last.join("\n"));
        }
        let mut to_restart: Vec<_> =
            self.to_restart.lock().iter().flat_map(|names| names.iter().cloned()).collect();
        // A service is not ready without its database.
        to_restart.sort_by_key(|name| name != "postgres");
        for name in to_restart {
            for how in ["resume", "start"] {
                let _ = self.command(&[how, &name]).output();
            }
        }
    }
}

/// Leaves out the warnings of Kafka and of librdkafka, most of which are harmless.
fn is_warning(line: &str) -> bool {
    line.contains("ERROR")
        || line.contains("WARN") && !line.starts_with("kafka") && !line.contains("librdkafka")
}

fn with_status(stack: Stack) -> (Arc<Stack>, Value) {
    let status = stack.status();
    (Arc::new(stack), status)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

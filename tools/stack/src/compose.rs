//! The three steps that docker-compose.yml runs around its services, with the code that `pymusic up` uses.

use std::fs;
use std::path::Path;

use anyhow::Result;
use clap::Subcommand;

use crate::{Secrets, Stack, databases, gateway, sample, write_private};

/// Holds a volume for each container, which mounts that one alone.
const VOLUMES: &str = "/secrets";
/// Every container listens on the same two ports.
const PUBLIC_PORT: u16 = 8080;
const INTERNAL_PORT: u16 = 9000;

#[derive(Subcommand)]
pub enum Step {
    /// Hand each container its secrets, and the gateway its settings
    Secrets,
    /// Create the roles and databases
    Databases,
    /// Add the sample data, say how to begin, and stay until stopped
    Welcome,
}

impl Step {
    pub async fn run(self, dir: &Path) -> Result<()> {
        let secrets = Secrets::of(dir)?;
        match self {
            Self::Secrets => hand_out(dir, &secrets),
            Self::Databases => {
                let stack = Stack::running(dir)?;
                databases::create(&stack, &["payments"]).await?;
                databases::close_the_rest(&stack).await
            }
            Self::Welcome => welcome(Stack::running(dir)?, &secrets).await,
        }
    }
}

fn hand_out(dir: &Path, secrets: &Secrets) -> Result<()> {
    let password = secrets.generated("postgres")?;
    let postgres = format!("postgres://postgres:{password}@postgres:5432/postgres");
    let mut stack =
        Stack::new(dir, format!("http://gateway:{PUBLIC_PORT}"), postgres, "kafka:9092".into(), secrets)?;
    // `docker compose run` repeats this step beside a stack that is up.
    stack.ready = Stack::running(dir).is_ok_and(|stack| stack.ready);
    stack.mail = Some("http://mail:8025".into());
    for name in system::programs() {
        stack.public.insert(name.into(), vec![format!("http://{name}:{PUBLIC_PORT}")]);
        stack.internal.insert(name.into(), vec![format!("http://{name}:{INTERNAL_PORT}")]);
    }

    let volume = |name| Path::new(VOLUMES).join(name);
    for service in system::services() {
        for secret in service.secrets() {
            write_private(&volume(service.name).join(secret), &secrets.get(secret)?)?;
        }
        if let Some(url) = stack.databases.get(service.name) {
            write_private(&volume(service.name).join("DATABASE_URL"), url)?;
        }
    }
    // PostgreSQL's image has a user of its own, who must be able to read this.
    fs::write(volume("postgres").join("password"), password)?;
    let listeners = [PUBLIC_PORT, INTERNAL_PORT].map(|port| format!("0.0.0.0:{port}"));
    stack.rate_limit = settings::optional("PYMUSIC_RATE_LIMIT")?;
    gateway::configure(&volume("gateway"), &stack, listeners.each_ref().map(String::as_str))?;
    stack.save()
}

/// It stays, because `docker compose up --wait` takes the exit of a container that nothing waits for as a failure.
async fn welcome(mut stack: Stack, secrets: &Secrets) -> Result<()> {
    let stop = server::stop_signal()?;
    if settings::optional("PYMUSIC_DEMO")?.unwrap_or(false) {
        stop.run_until_cancelled(sample::load_once(&stack, secrets)).await;
    }
    stack.ready = true;
    stack.save()?;
    let url = settings::optional("PYMUSIC_PUBLIC_URL")?.unwrap_or(stack.gateway);
    println!("{}", crate::greeting(&url, "docker compose run --rm cli"));
    stop.cancelled().await;
    Ok(())
}

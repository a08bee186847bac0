//! From the flags of `pymusic up` to the processes that it runs. Nothing is started yet.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use servers::{Broker, Kafka, Postgres};

use super::ports::{self, MAX_SERVICES, Ports};
use super::unit::{Program, Unit};
use super::{Up, environment, folder};
use crate::{Secrets, Stack, databases, gateway};
use operator::Client;

/// After a supervisor is killed, its processes take a moment to follow it and free their ports.
const AFTER_A_KILL: Duration = Duration::from_secs(15);

pub struct Plan {
    pub stack: Stack,
    pub units: Vec<Unit>,
    pub cdc_services: Vec<&'static str>,
    pub control_port: u16,
}

impl Plan {
    pub async fn new(up: &Up, dir: &Path, after_a_kill: bool, secrets: &Secrets) -> Result<Self> {
        ensure!(
            system::services().len() <= MAX_SERVICES,
            "there are ports for {MAX_SERVICES} services at most"
        );
        let mut ports = Ports::starting_at(up.base_port);
        let mut listeners = vec![("gateway", ports.gateway())];
        for (service, index) in system::services().iter().zip(0..) {
            // Another company gives us one address.
            let replicas = if service.outside { 1 } else { up.replicas };
            listeners.extend((0..replicas).map(|replica| (service.name, ports.service(index, replica))));
        }
        let control_port = ports.supervisor();
        let (mut units, postgres, kafka) = servers(up, dir, after_a_kill, secrets, ports).await?;

        let mut stack = Stack::new(dir, ports::url(up.base_port), postgres, kafka, secrets)?;
        stack.rate_limit = up.rate_limit;
        stack.supervisor = Some(ports::url(control_port));
        stack.mail = up.smtp.is_none().then(|| dir.join("mail").display().to_string());
        for (name, [public, internal]) in listeners {
            stack.public.entry(name.into()).or_default().push(ports::url(public));
            stack.internal.entry(name.into()).or_default().push(ports::url(internal));
        }

        let offers_cdc = up.postgres.is_none() || databases::offers_cdc(&stack.postgres).await?;
        if !offers_cdc {
            eprintln!(
                "Payments polls its outbox: CDC needs wal_level=logical, and a superuser to set it up."
            );
        }
        let cdc_services = up.cdc_services(offers_cdc);
        let binary = std::env::current_exe()?;
        let serve = |name: &'static str, replica: usize, flags: &[OsString], environment| {
            let (binary, log) = (binary.clone(), log(dir, name, replica + 1));
            let arguments = [&[name.into()], flags].concat();
            let internal = Client::visitor(&stack.internal[name][replica])?;
            let program = Program::Serve { binary, arguments, environment, log, internal };
            anyhow::Ok(Unit::new(name, replica + 1, program))
        };
        for service in system::services() {
            for replica in 0..stack.public[service.name].len() {
                let cdc = cdc_services.contains(&service.name);
                let environment = environment::of(service, replica, cdc, &stack, up, secrets)?;
                units.push(serve(service.name, replica, &[], environment)?);
            }
        }
        let listen = [&stack.public, &stack.internal].map(|urls| ports::address(&urls["gateway"][0]));
        let settings = gateway::configure(&dir.join("gateway"), &stack, listen)?;
        let flags = ["--config".into(), settings.into()];
        units.push(serve("gateway", 0, &flags, environment::inherited(None))?);
        Ok(Self { stack, units, cdc_services, control_port })
    }
}

/// The servers that the user does not bring, then the addresses of PostgreSQL and of Kafka.
async fn servers(
    up: &Up,
    dir: &Path,
    after_a_kill: bool,
    secrets: &Secrets,
    mut ports: Ports,
) -> Result<(Vec<Unit>, String, String)> {
    let postgres_port = up.postgres.is_none().then(|| ports.postgres());
    let count = if up.kafka.is_some() { 0 } else { up.brokers.or(folder::brokers(dir)).unwrap_or(1) };
    let broker = |index| {
        let ([port, controller_port], number) = (ports.broker(index), usize::from(index) + 1);
        let data = dir.join(format!("kafka/{number}"));
        Broker { dir: data, log: log(dir, "kafka", number), port, controller_port }
    };
    let brokers: Vec<_> = (0..count).map(broker).collect();
    ports.check(if after_a_kill { AFTER_A_KILL } else { Duration::ZERO }).await?;

    let postgres = async {
        let Some(port) = postgres_port else { return Ok(None) };
        let password = secrets.generated("postgres")?;
        Postgres::prepare(&dir.join("postgres"), &log(dir, "postgres", 1), port, &password).await.map(Some)
    };
    let kafka = async {
        if count == 0 {
            return Ok(None);
        }
        folder::keep_brokers(dir, count)?;
        Kafka::prepare(brokers).await.map(|kafka| Some(Arc::new(kafka)))
    };
    let (kafka, postgres) = tokio::try_join!(kafka, postgres)?;

    let url = postgres.as_ref().map(|own| own.url("postgres")).or(up.postgres.clone().map(String::from));
    let hosts = kafka.as_ref().map(|own| own.hosts()).or(up.kafka.clone());
    let mut units =
        Vec::from_iter(postgres.map(|own| Unit::new("postgres", 1, Program::Postgres(own.into()))));
    if let Some(kafka) = kafka {
        let unit = |index| Unit::new("kafka", index + 1, Program::Broker(kafka.clone(), index));
        units.extend((0..count.into()).map(unit));
    }
    Ok((units, url.unwrap_or_default(), hosts.unwrap_or_default()))
}

fn log(dir: &Path, name: &str, number: usize) -> PathBuf {
    dir.join(format!("logs/{name}.{number}.log"))
}

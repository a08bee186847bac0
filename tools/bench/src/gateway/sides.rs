//! Starts the upstream and each proxy, with the settings in tools/bench/gateway.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Result, ensure};
use servers::{Process, Signals};
use testkit::Database;
use tokio::net::TcpStream;
use uuid::Uuid;

use super::load::Load;
use super::{GATEWAY_TOKEN, USUAL, tokens};
use crate::frame::Bench;
use crate::process::{free_address, on_core};

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Gateway,
    HaProxy,
    Nginx,
    Strangler,
}

pub struct Lab<'a> {
    pub bench: &'a Bench,
    pub token: String,
    upstream: Server,
    /// The strangler keeps its phases here.
    database: Database,
}

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
}

impl<'a> Lab<'a> {
    pub async fn start(bench: &'a Bench) -> Result<Self> {
        fs::write(bench.folder.join("load.lua"), include_str!("../../gateway/load.lua"))?;
        fs::write(bench.folder.join("large"), vec![b'x'; 1 << 20])?;
        let settings = include_str!("../../gateway/upstream.conf").replace("{small}", &"x".repeat(1024));
        let upstream = serve(bench, "upstream", 1, &NGINX, &settings).await?;
        Ok(Self { bench, token: tokens::write(&bench.folder)?, upstream, database: Database::new().await })
    }

    /// A new process, so that no run inherits the tokens that another made it remember.
    pub async fn warm(&self, side: Side, load: Load) -> Result<Server> {
        let proxy = self.proxy(side, load).await?;
        load.apply(proxy.address, &self.bench.folder, 1)?;
        if matches!(side, Side::Gateway | Side::HaProxy) {
            self.check_that_it_verifies(&proxy).await?;
        }
        Ok(proxy)
    }

    async fn proxy(&self, side: Side, load: Load) -> Result<Server> {
        let gateway = self.bench.program("gateway")?.display().to_string();
        let (command, settings): (&[&str], _) = match side {
            Side::Gateway => (&[&gateway, "--config"], include_str!("../../gateway/gateway.toml")),
            Side::HaProxy => (&["haproxy", "-db", "-f"], include_str!("../../gateway/haproxy.cfg")),
            Side::Nginx => (&NGINX, include_str!("../../gateway/nginx.conf")),
            Side::Strangler => return self.strangler().await,
        };
        let trusted_proxies = if load.new_addresses { "['127.0.0.1']" } else { "[]" };
        let settings = settings.replace("{upstream}", &self.upstream.address.to_string());
        let settings = settings.replace("{trusted_proxies}", trusted_proxies);
        serve(self.bench, &format!("{side:?}").to_lowercase(), 0, command, &settings).await
    }

    async fn strangler(&self) -> Result<Server> {
        let (mut command, address) = (on_core(0, self.bench.program("strangler")?)?, free_address()?);
        command.env("DATABASE_URL", &self.database.url);
        command.env("PYMUSIC_LISTEN", address.to_string()).env("PYMUSIC_INTERNAL_LISTEN", "127.0.0.1:0");
        command
            .env("PYMUSIC_GATEWAY_TOKEN", GATEWAY_TOKEN)
            .env("PYMUSIC_INTERNAL_TOKEN", Uuid::new_v4().to_string());
        for service in ["MONOLITH", "PODCASTS", "MUSICIAN"] {
            for listener in ["URL", "INTERNAL_URL"] {
                command.env(
                    format!("PYMUSIC_{service}_{listener}"),
                    format!("http://{}", self.upstream.address),
                );
            }
        }
        spawn(self.bench, "strangler", command, address).await
    }

    async fn check_that_it_verifies(&self, proxy: &Server) -> Result<()> {
        let forged = format!("{}AAAAAAAA", &self.token[..self.token.len() - 8]);
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let status = client
            .get(format!("http://{}{}", proxy.address, USUAL.path))
            .bearer_auth(forged)
            .send()
            .await?
            .status();
        ensure!(status == 401, "a forged token got {status}");
        Ok(())
    }
}

const NGINX: [&str; 6] = ["nginx", "-e", "stderr", "-p", ".", "-c"];

/// The last word of `command` is the flag that takes the settings file.
async fn serve(bench: &Bench, name: &str, core: usize, command: &[&str], settings: &str) -> Result<Server> {
    let (address, file) = (free_address()?, bench.folder.join(name).with_extension("conf"));
    fs::write(&file, settings.replace("{listen}", &address.to_string()))?;
    let mut pinned = on_core(core, command[0])?;
    pinned.args(&command[1..]).arg(&file).current_dir(&bench.folder);
    spawn(bench, name, pinned, address).await
}

async fn spawn(bench: &Bench, name: &str, command: Command, address: SocketAddr) -> Result<Server> {
    let log = bench.folder.join(name).with_extension("log");
    let mut process = Process::spawn(name, command, &log, Signals::default())?;
    process.wait_until(|| async { TcpStream::connect(address).await.is_ok() }).await?;
    Ok(Server { process, address })
}

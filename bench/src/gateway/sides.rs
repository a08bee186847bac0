//! Starts the upstream and each proxy, with the settings in bench/gateway.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use servers::{Process, Signals};
use tokio::net::TcpStream;

use super::load::Load;
use super::tokens;
use crate::frame::Bench;
use crate::process::{free_address, on_core};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Gateway,
    HaProxy,
    Nginx,
}

pub struct Lab<'a> {
    pub bench: &'a Bench,
    pub token: String,
    upstream: Server,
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
        Ok(Self { bench, token: tokens::write(&bench.folder)?, upstream })
    }

    /// A new process, so that no run inherits the tokens that another made it remember.
    pub async fn warm(&self, side: Side, load: Load) -> Result<Server> {
        let gateway = self.bench.program("gateway")?.display().to_string();
        let (command, settings): (&[&str], _) = match side {
            Side::Gateway => (&[&gateway, "--config"], include_str!("../../gateway/gateway.toml")),
            Side::HaProxy => (&["haproxy", "-db", "-f"], include_str!("../../gateway/haproxy.cfg")),
            Side::Nginx => (&NGINX, include_str!("../../gateway/nginx.conf")),
        };
        let settings = settings.replace("{upstream}", &self.upstream.address.to_string());
        let settings =
            settings.replace("{trusted_proxies}", if load.new_addresses { "['127.0.0.1']" } else { "[]" });
        let proxy = serve(self.bench, &format!("{side:?}").to_lowercase(), 0, command, &settings).await?;
        load.apply(proxy.address, &self.bench.folder, 1)?;
        if side != Side::Nginx {
            self.check_that_it_verifies(&proxy).await?;
        }
        Ok(proxy)
    }

    async fn check_that_it_verifies(&self, proxy: &Server) -> Result<()> {
        let forged = format!("{}AAAAAAAA", &self.token[..self.token.len() - 8]);
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let status =
            client.get(format!("http://{}/small", proxy.address)).bearer_auth(forged).send().await?.status();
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
    let mut process = Process::spawn(name, pinned, &file.with_extension("log"), Signals::default())?;
    process.wait_until(|| async { TcpStream::connect(address).await.is_ok() }).await?;
    Ok(Server { process, address })
}

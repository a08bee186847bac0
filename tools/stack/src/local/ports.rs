//! Which process listens where, counted from the base port.

use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::POLL;

pub const MAX_BASE: u16 = u16::MAX - 99;
pub const MAX_BROKERS: u16 = 3;
pub const MAX_REPLICAS: u16 = 4;
/// The first replicas begin at this offset, the second ones at twice that, and so on.
const BAND: u16 = 20;
/// A band has two ports for each service.
pub const MAX_SERVICES: usize = BAND as usize / 2;

/// Hands out ports, and remembers which.
pub struct Ports {
    base: u16,
    in_use: Vec<u16>,
}

impl Ports {
    pub fn starting_at(base: u16) -> Self {
        Self { base, in_use: Vec::new() }
    }

    /// Public, then internal.
    pub fn gateway(&mut self) -> [u16; 2] {
        self.take([0, 1])
    }

    pub fn supervisor(&mut self) -> u16 {
        self.take([2])[0]
    }

    pub fn postgres(&mut self) -> u16 {
        self.take([10])[0]
    }

    /// For clients, then for the other controllers.
    pub fn broker(&mut self, index: u16) -> [u16; 2] {
        self.take([12 + index, 12 + MAX_BROKERS + index])
    }

    /// Public, then internal.
    pub fn service(&mut self, index: u16, replica: u16) -> [u16; 2] {
        let public = BAND * (replica + 1) + 2 * index;
        self.take([public, public + 1])
    }

    /// Fails if a port that was handed out is still taken after `timeout`.
    pub async fn check(&self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        for &port in &self.in_use {
            let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, port));
            while bind().is_err() && started.elapsed() < timeout {
                tokio::time::sleep(POLL).await;
            }
            bind().with_context(|| {
                format!("port {port} is not free. Stop what uses it, or move the stack with --base-port")
            })?;
        }
        Ok(())
    }

    fn take<const N: usize>(&mut self, offsets: [u16; N]) -> [u16; N] {
        let ports = offsets.map(|offset| self.base + offset);
        self.in_use.extend(ports);
        ports
    }
}

pub fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

/// What the server behind one of our URLs listens on.
pub fn address(url: &str) -> &str {
    url.trim_start_matches("http://")
}

//! Two kinds of load: as fast as wrk can, and at a fixed rate.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use super::{GATEWAY_TOKEN, USUAL};
use crate::frame::Runs;
use crate::process::on_core;

#[derive(Clone, Copy)]
pub struct Load {
    pub connections: u32,
    pub path: &'static str,
    pub reply_bytes: usize,
    /// `known` or `new`.
    pub tokens: &'static str,
    /// Whether each request claims to be forwarded for another address.
    pub new_addresses: bool,
}

/// What load.lua prints.
#[derive(Deserialize)]
struct Summary {
    requests: usize,
    bytes: usize,
    errors: usize,
}

impl Load {
    /// Returns how many requests were answered. Fails unless each got a whole, good reply.
    pub fn apply(&self, address: SocketAddr, folder: &Path, seconds: u64) -> Result<f64> {
        let mut wrk = on_core(1, "wrk")?;
        wrk.args([
            "-t1",
            &format!("-c{}", self.connections),
            &format!("-d{seconds}s"),
            "--timeout=30s",
            "-sload.lua",
        ]);
        wrk.arg(format!("-Hx-gateway-token: {GATEWAY_TOKEN}"));
        wrk.arg(format!("http://{address}{}", self.path)).args([
            "--",
            self.tokens,
            &self.new_addresses.to_string(),
        ]);
        let output = wrk.current_dir(folder).output().context("cannot run taskset")?;
        let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        let summary = printed.lines().find_map(|line| serde_json::from_str::<Summary>(line).ok());
        let Summary { requests, bytes, errors } =
            summary.with_context(|| format!("wrk failed: {printed}"))?;
        ensure!(
            errors == 0 && requests > 0 && bytes >= requests * self.reply_bytes,
            "some replies were wrong:\n{printed}"
        );
        Ok(requests as f64)
    }
}

/// Each request is timed from when it was due, so a stall counts against all that it delays.
pub fn p99_milliseconds(address: SocketAddr, token: &str, per_second: f64, seconds: u64) -> Result<f64> {
    let request =
        format!("GET {} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {token}\r\n\r\n", USUAL.path);
    let (requests, start) =
        ((per_second * seconds as f64) as u32, Instant::now() + Duration::from_millis(500));
    let client = |first: u32| {
        let mut stream = BufReader::new(TcpStream::connect(address)?);
        stream.get_ref().set_read_timeout(Some(Duration::from_secs(30)))?;
        let time = |number| {
            let due = start + Duration::from_secs_f64(f64::from(number) / per_second);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            exchange(&mut stream, &request)?;
            Ok(due.elapsed().as_secs_f64() * 1000.0)
        };
        (first..requests).step_by(USUAL.connections as usize).map(time).collect::<Result<Vec<_>>>()
    };
    thread::scope(|threads| {
        let clients: Vec<_> =
            (0..USUAL.connections).map(|first| threads.spawn(move || client(first))).collect();
        let mut times = Runs::default();
        for client in clients {
            times.0.extend(client.join().map_err(|_| anyhow!("a client panicked"))??);
        }
        Ok(times.percentile(99))
    })
}

fn exchange(stream: &mut BufReader<TcpStream>, request: &str) -> Result<()> {
    stream.get_mut().write_all(request.as_bytes())?;
    let mut head = String::new();
    while stream.read_line(&mut head)? > "\r\n".len() {}
    ensure!(head.starts_with("HTTP/1.1 200"), "a reply was wrong: {head}");
    Ok(stream.read_exact(&mut [0; USUAL.reply_bytes])?)
}

//! Starts a gateway, calls it and signals it.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus};

use http::HeaderMap;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;
use testkit::eventually;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// For tests that are not about limits.
pub const NO_LIMITS: &str = "[limits]
per_ip = { per_second = 100000, burst = 100000 }
per_user = { per_second = 100000, burst = 100000 }
";

pub struct Gateway {
    process: Child,
    folder: TempDir,
    pub address: String,
    internal: String,
}

impl Gateway {
    pub async fn start(settings: &str) -> Self {
        Self::start_with(settings, &[]).await
    }

    pub async fn start_with(settings: &str, environment: &[(&str, &str)]) -> Self {
        let mut gateway = Self::spawn(&on_free_ports(settings), environment);
        let log = gateway.logged("gateway is ready").await;
        let field = |name| log.split(name).nth(1).unwrap().split_whitespace().next().unwrap().to_owned();
        (gateway.address, gateway.internal) = (field("public="), field("internal="));
        gateway
    }

    pub fn spawn(settings: &str, environment: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("token"), "open sesame\n").unwrap();
        fs::write(folder.path().join("gateway.toml"), settings).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_gateway"));
        command.arg("--config").arg(folder.path().join("gateway.toml"));
        command.env_clear().envs(environment.iter().copied());
        let process = command.stderr(File::create(folder.path().join("log")).unwrap()).spawn().unwrap();
        Self { process, folder, address: String::new(), internal: String::new() }
    }

    pub async fn get(&self, target: &str, headers: &[(&str, &str)]) -> Reply {
        self.call("GET", target, headers).await
    }

    pub async fn get_as(&self, target: &str, token: &str) -> Reply {
        self.get(target, &[("authorization", &format!("Bearer {token}"))]).await
    }

    pub async fn call(&self, method: &str, target: &str, headers: &[(&str, &str)]) -> Reply {
        call(&self.address, method, target, headers).await
    }

    pub async fn internal(&self, path: &str) -> Reply {
        call(&self.internal, "GET", path, &[]).await
    }

    pub fn reload(&self, settings: &str) {
        let (new, file) = (self.folder.path().join("new.toml"), self.folder.path().join("gateway.toml"));
        fs::write(&new, on_free_ports(settings)).and_then(|()| fs::rename(new, file)).unwrap();
        self.signal(Signal::SIGHUP);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id().try_into().unwrap()), signal).unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually(|| std::future::ready(self.process.try_wait().unwrap()), Option::is_some).await.unwrap()
    }

    /// Waits for a whole line that holds `text`, and returns the log.
    pub async fn logged(&self, text: &str) -> String {
        let read = || async { fs::read_to_string(self.folder.path().join("log")).unwrap() };
        eventually(read, |log| log.split_once(text).is_some_and(|(_, rest)| rest.contains('\n'))).await
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn on_free_ports(settings: &str) -> String {
    format!("listen = '127.0.0.1:0'\ninternal_listen = '127.0.0.1:0'\n{settings}")
}

/// A `[[route]]` with a timeout that no busy machine reaches.
pub fn route(prefix: &str, upstream: &str, access: &str) -> String {
    format!(
        "[[route]]\nprefix = '{prefix}'\nupstream = ['{upstream}']\naccess = '{access}'\ntimeout_ms = 60000\n"
    )
}

/// Written by hand, because clients tidy up the very paths and headers that the tests are about.
async fn call(address: &str, method: &str, target: &str, headers: &[(&str, &str)]) -> Reply {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let request =
        format!("{method} {target} HTTP/1.1\r\nhost: front.test\r\nconnection: close\r\n{headers}\r\n");
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    Reply::read(&mut stream).await
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    /// Reads to the end of the connection.
    pub async fn read(stream: &mut TcpStream) -> Self {
        let mut text = String::new();
        let reading =
            tokio::time::timeout(std::time::Duration::from_secs(90), stream.read_to_string(&mut text));
        reading.await.expect("a reply in time").unwrap();
        let (head, body) = text.split_once("\r\n\r\n").expect("a reply");
        let headers = head.lines().filter_map(|line| line.split_once(": "));
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Self { status: head[9..12].parse().unwrap(), headers, body: body.to_owned() }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Asserts a 200, and returns the body. The mock upstream's is the request that it got.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    /// Asserts a problem reply with that status, and returns its `detail`.
    #[track_caller]
    pub fn problem(&self, status: u16) -> String {
        assert_eq!(
            (self.status, self.header("content-type")),
            (status, "application/problem+json"),
            "{}",
            self.body
        );
        let problem: Value = serde_json::from_str(&self.body).unwrap();
        assert_eq!(problem["status"], status);
        problem["detail"].as_str().unwrap().to_owned()
    }
}

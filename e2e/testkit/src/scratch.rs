//! A folder and ports for one test's servers.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::Path;

use servers::Lifeline;
use tempfile::TempDir;

/// As many as `pymusic up` may take.
const BLOCK: u16 = 100;

/// An empty folder and a hundred free ports. The folder goes when this is dropped or the test process ends.
pub struct Scratch {
    dir: TempDir,
    base_port: u16,
    _claim: UdpSocket,
    _lifeline: Lifeline,
}

impl Scratch {
    #[expect(clippy::new_without_default, reason = "it claims resources, which a default should not")]
    pub fn new() -> Self {
        // The space is there to catch a path that is not quoted.
        let dir = TempDir::with_prefix("pymusic test-").expect("a temporary folder");
        // The pause lets the servers' own lifelines end them first.
        let lifeline = Lifeline::new(r#"sleep 2; rm -rf "$1""#, dir.path()).expect("a shell");
        let (base_port, claim) = (0..1000).find_map(|_| claim_ports()).expect("a block of free ports");
        Self { dir, base_port, _claim: claim, _lifeline: lifeline }
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// The first of the ports.
    pub fn base_port(&self) -> u16 {
        self.base_port
    }
}

/// The ports lie below the kernel's ephemeral range, so no outgoing connection takes the port of a killed server.
/// Binding the first port for UDP is a lock: it tells other test processes that the block is taken.
fn claim_ports() -> Option<(u16, UdpSocket)> {
    let base = fastrand::u16(100..320) * BLOCK;
    let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, base)).ok()?;
    (base..base + BLOCK)
        .all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .then_some((base, claim))
}

//! A TCP proxy that fails on command.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// The network between clients and one server. A fault holds for open and new connections until the next call.
pub struct Link {
    address: SocketAddr,
    state: watch::Sender<State>,
    _accepting: JoinSet<()>,
}

#[derive(Clone, Copy, Default)]
struct State {
    fault: Option<Fault>,
    /// Counted, so that a connection still closes if the link is cut and healed before its task next runs.
    cuts: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Cut,
    Freeze,
    Delay(Duration),
    DropReplies,
    HalfClose,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Replies,
}

impl Link {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let address = listener.local_addr().expect("a bound port");
        let (state, watched) = watch::channel(State::default());
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(client, server, watched.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, state, _accepting: accepting }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes every connection.
    pub fn cut(&self) {
        self.state.send_modify(|state| *state = State { fault: Some(Fault::Cut), cuts: state.cuts + 1 });
    }

    /// Keeps connections open, and holds back all that is sent on them.
    pub fn freeze(&self) {
        self.set(Some(Fault::Freeze));
    }

    /// Delays each chunk of bytes, in each direction, for this long.
    pub fn delay(&self, delay: Duration) {
        self.set(Some(Fault::Delay(delay)));
    }

    /// Lets a request reach the server, and closes the connection in place of the reply.
    pub fn drop_replies(&self) {
        self.set(Some(Fault::DropReplies));
    }

    /// Ends the stream towards the client, while what the client sends still reaches the server.
    pub fn half_close(&self) {
        self.set(Some(Fault::HalfClose));
    }

    pub fn heal(&self) {
        self.set(None);
    }

    fn set(&self, fault: Option<Fault>) {
        self.state.send_modify(|state| state.fault = fault);
    }
}

async fn forward(
    mut client: TcpStream,
    server: SocketAddr,
    mut state: watch::Receiver<State>,
) -> io::Result<()> {
    let at_start = *state.borrow();
    if at_start.fault == Some(Fault::Cut) {
        return Ok(());
    }
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let requests = pump(from_client, to_server, Direction::Requests, state.clone());
    let replies = pump(from_server, to_client, Direction::Replies, state.clone());
    tokio::select! {
        biased;
        _ = state.wait_for(|state| state.cuts != at_start.cuts) => Ok(()),
        ended = async { tokio::try_join!(requests, replies) } => ended.map(drop),
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    direction: Direction,
    mut state: watch::Receiver<State>,
) -> io::Result<()> {
    let replies = direction == Direction::Replies;
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = tokio::select! {
            biased;
            true = async { state.wait_for(|state| state.fault == Some(Fault::HalfClose)).await.is_ok() }, if replies => 0,
            length = from.read(&mut buffer) => length?,
        };
        let fault =
            state.wait_for(|state| state.fault != Some(Fault::Freeze)).await.map_err(io::Error::other)?.fault;
        match fault {
            _ if length == 0 => return to.shutdown().await,
            Some(Fault::DropReplies) if replies => return Err(io::ErrorKind::ConnectionAborted.into()),
            Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
            _ => {}
        }
        to.write_all(&buffer[..length]).await?;
    }
}

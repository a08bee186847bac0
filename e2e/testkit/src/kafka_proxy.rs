//! A proxy in front of a real broker, which can refuse a write or hold reads back.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

const PRODUCE: i16 = 0;
const FETCH: i16 = 1;
const OFFSET_FETCH: i16 = 9;
/// A refusal waits this long for the client to send its next request, so that two are in flight if it allows that.
const REFUSAL_DELAY: Duration = Duration::from_secs(2);

pub struct KafkaProxy {
    port: u16,
    faults: watch::Sender<Faults>,
    _accepting: JoinSet<()>,
}

#[derive(Default)]
struct Faults {
    refusal: Option<RDKafkaErrorCode>,
    /// The kind of request that waits here.
    held: Option<i16>,
}

impl KafkaProxy {
    /// `broker` is the address of a lone broker on loopback, such as [`Kafka::hosts`](crate::Kafka::hosts).
    pub async fn to(broker: &str) -> Self {
        let broker = broker.rsplit(':').next().and_then(|port| port.parse().ok()).expect("a host and a port");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let port = listener.local_addr().expect("a bound port").port();
        let (faults, mut accepting) = (watch::Sender::default(), JoinSet::new());
        let shared = faults.clone();
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(client, broker, port, shared.clone()));
            }
        });
        Self { port, faults, _accepting: accepting }
    }

    /// The proxy, as `bootstrap.servers` takes it.
    pub fn hosts(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", self.hosts()).clone()
    }

    /// The next write never reaches the broker, and gets a slow answer with this error.
    pub fn refuse_next_write(&self, error: RDKafkaErrorCode) {
        self.faults.send_modify(|faults| faults.refusal = Some(error));
    }

    pub fn has_refused(&self) -> bool {
        self.faults.borrow().refusal.is_none()
    }

    /// Whether consumers' requests for records wait here.
    pub fn hold_fetches(&self, hold: bool) {
        self.faults.send_modify(|faults| faults.held = hold.then_some(FETCH));
    }

    /// Whether requests for a group's offsets wait here, as if its coordinator were out of reach.
    pub fn hold_offset_requests(&self, hold: bool) {
        self.faults.send_modify(|faults| faults.held = hold.then_some(OFFSET_FETCH));
    }
}

/// A broker answers a connection's requests one after another, so the proxy can too.
async fn forward(
    mut client: TcpStream,
    broker_port: u16,
    own_port: u16,
    faults: watch::Sender<Faults>,
) -> io::Result<()> {
    let mut broker = TcpStream::connect((Ipv4Addr::LOCALHOST, broker_port)).await?;
    loop {
        let request = read_frame(&mut client).await?;
        let api = int16(&request, 0);
        let _ = faults.subscribe().wait_for(|faults| faults.held != Some(api)).await;
        let mut error = None;
        faults.send_modify(|faults| error = faults.refusal.take_if(|_| api == PRODUCE));
        let mut reply = if let Some(error) = error {
            let _ = timeout(REFUSAL_DELAY, client.peek(&mut [0])).await;
            refuse(&request, error)
        } else {
            write_frame(&mut broker, &request).await?;
            read_frame(&mut broker).await?
        };
        // Clients connect to the address in the broker's replies. Put ours there, or they would bypass the proxy.
        let address = |port: u16| [b"127.0.0.1".as_slice(), &i32::from(port).to_be_bytes()].concat();
        let (real, own) = (address(broker_port), address(own_port));
        if let Some(at) = reply.windows(real.len()).position(|bytes| bytes == real) {
            reply[at..at + own.len()].copy_from_slice(&own);
        }
        write_frame(&mut client, &reply).await?;
    }
}

/// The reply to a Produce request for one partition, which is all that librdkafka puts in one.
fn refuse(request: &[u8], error: RDKafkaErrorCode) -> Vec<u8> {
    assert!((9..=12).contains(&int16(request, 2)), "only these versions of Produce have this layout");
    // The header and the client's id, then the tags, the transaction's id, the acks and the timeout.
    let topics = 10 + int16(request, 8) as usize + 1 + 1 + 2 + 4;
    // The number of topics, the name with its length, the number of partitions, and the partition.
    let partition = &request[topics..topics + 1 + usize::from(request[topics + 1]) + 1 + 4];
    let (correlation_id, no_tags, no_offsets) = (&request[4..8], [0], [0xff; 3 * 8]);
    // No errors by record, no message, no tags twice, no throttling, and no tags.
    let rest = [1, 0, 0, 0, 0, 0, 0, 0, 0];
    [correlation_id, &no_tags, partition, &(error as i16).to_be_bytes(), &no_offsets, &rest].concat()
}

fn int16(bytes: &[u8], at: usize) -> i16 {
    i16::from_be_bytes([bytes[at], bytes[at + 1]])
}

async fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut frame).await.map(|_| frame)
}

async fn write_frame(stream: &mut TcpStream, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await
}

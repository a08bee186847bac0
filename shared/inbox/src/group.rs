//! Membership of a Kafka consumer group, with a queue for each partition.
//!
//! Separate queues let one partition stall while the others flow. A queue that is full stops the
//! fetching for its partition alone, so memory stays bounded.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use rdkafka::consumer::stream_consumer::StreamPartitionQueue;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance, StreamConsumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::debug;

use crate::record::Partition;

/// What the promises rest on.
const REQUIRED: [(&str, &str); 5] = [
    // An offset is stored by hand after the database's commit, and sent in the background.
    ("enable.auto.offset.store", "false"),
    ("enable.auto.commit", "true"),
    // A new group would otherwise skip all that was published before it started.
    ("auto.offset.reset", "earliest"),
    ("allow.auto.create.topics", "false"),
    // The newer protocol leaves the session timeout to the broker.
    ("group.protocol", "classic"),
];

/// What the caller's own settings may override.
const TUNING: [(&str, &str); 10] = [
    // A replica that joins or leaves does not stop the others.
    ("partition.assignment.strategy", "cooperative-sticky"),
    // A dead member's partitions move after this: the least that a broker allows by default.
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "1000"),
    // Lag is measured from committed offsets, and a crash repeats what came after them.
    ("auto.commit.interval.ms", "500"),
    // How soon a topic that is made late, or a broker that is back, is found.
    ("topic.metadata.refresh.interval.ms", "3000"),
    ("metadata.max.age.ms", "900000"),
    ("reconnect.backoff.max.ms", "1000"),
    // What a partition's queue holds, and how soon it is filled again.
    ("queued.max.messages.kbytes", "4096"),
    ("fetch.queue.backoff.ms", "10"),
    ("fetch.wait.max.ms", "250"),
];

/// Leaving takes a moment, unless the broker is down. Then the session's end does it for us.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) type Queue = StreamPartitionQueue<Splitter>;

pub(crate) struct Member {
    consumer: Arc<StreamConsumer<Splitter>>,
    assigned: tokio::sync::Mutex<UnboundedReceiver<(Partition, Queue)>>,
    /// Dropped after the fields above, which tells the closing thread that it holds the last reference.
    in_use: mpsc::Sender<()>,
    closed: oneshot::Receiver<()>,
}

impl Member {
    pub fn join(kafka: &ClientConfig, group: &str, topics: &[&str]) -> Result<Self> {
        let mut settings = kafka.clone();
        let tuning = TUNING.into_iter().filter(|(name, _)| kafka.get(name).is_none());
        for (name, value) in tuning.chain(REQUIRED).chain([("group.id", group)]) {
            settings.set(name, value);
        }
        let (queues, assigned) = unbounded_channel();
        let splitter = Splitter { consumer: OnceLock::new(), split: Mutex::default(), queues };
        let consumer: Arc<StreamConsumer<_>> = Arc::new(settings.create_with_context(splitter)?);
        consumer.context().consumer.get_or_init(|| Arc::downgrade(&consumer));

        // Closing a consumer blocks with no deadline, so it must not happen on the runtime's threads.
        let (in_use, released) = mpsc::channel();
        let (closing, closed) = oneshot::channel();
        let last = consumer.clone();
        thread::Builder::new().name("inbox-close".to_owned()).spawn(move || {
            let _ = released.recv();
            drop(last);
            drop(closing);
        })?;

        let member = Self { consumer, assigned: assigned.into(), in_use, closed };
        member.consumer.subscribe(topics)?;
        Ok(member)
    }

    /// Takes part in the group until it is given a partition that it never had before.
    pub async fn next_partition(&self) -> Result<(Partition, Queue)> {
        let mut assigned = self.assigned.lock().await;
        loop {
            tokio::select! {
                Some(new) = assigned.recv() => return Ok(new),
                event = self.consumer.recv() => match event {
                    Ok(_) => bail!("a record bypassed its partition's queue"),
                    Err(fatal @ KafkaError::MessageConsumptionFatal(_)) => return Err(fatal.into()),
                    // The client logs what matters, and recovers by itself.
                    Err(error) => debug!(%error, "Kafka is not ready"),
                },
            }
        }
    }

    /// Lets the group's offset move past `offset`.
    pub fn mark_done(&self, partition: &Partition, offset: i64) -> KafkaResult<()> {
        self.consumer.store_offset(&partition.topic, partition.number, offset)
    }

    /// Commits the offsets and leaves, so that the others need not wait for the session to end.
    pub async fn leave(self) {
        drop((self.consumer, self.assigned, self.in_use));
        let _ = timeout(LEAVE_TIMEOUT, self.closed).await;
    }
}

/// Gives a partition its queue before the first record of it is fetched.
pub(crate) struct Splitter {
    consumer: OnceLock<Weak<StreamConsumer<Splitter>>>,
    /// A queue stays while its partition is away, and serves again if it comes back.
    split: Mutex<HashSet<Partition>>,
    queues: UnboundedSender<(Partition, Queue)>,
}

impl ClientContext for Splitter {}

impl ConsumerContext for Splitter {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let Rebalance::Assign(assigned) = rebalance else { return };
        let Some(consumer) = self.consumer.get().and_then(Weak::upgrade) else { return };
        let mut split = self.split.lock().unwrap_or_else(PoisonError::into_inner);
        for element in assigned.elements() {
            let partition = Partition { topic: element.topic().to_owned(), number: element.partition() };
            if split.insert(partition.clone())
                && let Some(queue) = consumer.split_partition_queue(&partition.topic, partition.number)
            {
                let _ = self.queues.send((partition, queue));
            }
        }
    }
}

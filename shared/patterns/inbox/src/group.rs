//! Membership of a Kafka consumer group, with a queue for each partition.
//!
//! Separate queues let one partition stall while the others flow. A queue that is full stops the
//! fetching for its partition alone, so memory stays bounded.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rdkafka::consumer::stream_consumer::StreamPartitionQueue;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance, StreamConsumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use crate::position::Position;
use crate::record::Partition;
use crate::topic_id::TopicIds;

/// The settings that the guarantees depend on. They override the caller's.
const REQUIRED: [(&str, &str); 5] = [
    // An offset is stored by hand after the database's commit, and sent in the background.
    ("enable.auto.offset.store", "false"),
    ("enable.auto.commit", "true"),
    // If our offset has been deleted by retention, the default would jump to the end and skip the rest.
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

/// Leaving the group is quick unless the broker is down. Then we stop waiting, and the session times out.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

/// For one request for an offset, or one seek. If it times out, the partition's reader starts again.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const SEEK_AGAIN_AFTER: Duration = Duration::from_millis(10);
const CHECK_COORDINATOR_EVERY: Duration = Duration::from_secs(5);
/// One miss may only mean that Kafka came back between our two questions.
const COORDINATOR_MISSES: u32 = 2;

/// The metadata of each offset that we commit, which tells it from an offset that a person has set.
const COPY_MARK: &str = "a copy of inbox_positions";

/// A partition that this member has been given. It may go to another member, and come back.
pub(crate) struct Assignment {
    pub partition: Partition,
    pub queue: StreamPartitionQueue<Splitter>,
    pub is_ours: watch::Receiver<bool>,
}

impl Assignment {
    pub async fn wait_until_ours(&mut self) {
        // This cannot fail: the consumer owns the channel's sender, and `queue` keeps the consumer alive.
        let _ = self.is_ours.wait_for(|is_ours| *is_ours).await;
    }
}

/// The offset that Kafka holds for the group.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct GroupOffset {
    pub offset: i64,
    /// It was copied from a position in the database, and not set by a person or another kind of consumer.
    pub is_copy: bool,
}

pub(crate) struct Member {
    consumer: Arc<StreamConsumer<Splitter>>,
    assigned: tokio::sync::Mutex<UnboundedReceiver<Assignment>>,
    pub topic_ids: Arc<TopicIds>,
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
        let topic_ids = Arc::new(TopicIds::new(&settings));
        let last = (consumer.clone(), topic_ids.clone());
        thread::Builder::new().name("inbox-close".to_owned()).spawn(move || {
            let _ = released.recv();
            drop(last);
            drop(closing);
        })?;

        let member = Self { consumer, assigned: assigned.into(), topic_ids, in_use, closed };
        member.consumer.subscribe(topics)?;
        Ok(member)
    }

    /// Takes part in the group until it is given a partition that it never had before.
    pub async fn next_partition(&self) -> Result<Assignment> {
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

    /// Returns an error once Kafka answers us but the group's coordinator does not.
    ///
    /// After a broker has frozen for some seconds, librdkafka can lose the coordinator and never find it again. It then
    /// gets no partitions, and reports no error. A new client joins at once.
    pub async fn watch_coordinator(&self, topic: &str) -> anyhow::Error {
        let (any_partition, mut misses) = (Partition { topic: topic.to_owned(), number: 0 }, 0);
        loop {
            sleep(CHECK_COORDINATOR_EVERY).await;
            match self.group_offset(&any_partition).await {
                Err(error) if self.topic_ids.of(topic).await.is_ok() => {
                    misses += 1;
                    if misses == COORDINATOR_MISSES {
                        return anyhow!("Kafka is up, but the group's coordinator does not answer: {error}");
                    }
                }
                _ => misses = 0,
            }
        }
    }

    pub async fn group_offset(&self, partition: &Partition) -> KafkaResult<Option<GroupOffset>> {
        let (consumer, mut asked) = (self.consumer.clone(), TopicPartitionList::new());
        asked.add_partition(&partition.topic, partition.number);
        let committed = on_thread(move || consumer.committed_offsets(asked, REQUEST_TIMEOUT)).await?;
        let committed = &committed.elements()[0];
        committed.error()?;
        let Offset::Offset(offset) = committed.offset() else { return Ok(None) };
        Ok(Some(GroupOffset { offset, is_copy: committed.metadata() == COPY_MARK }))
    }

    /// Makes the partition's queue start at `position`, and sets the group's offset, now `group`, to the same.
    pub async fn seek(
        &self,
        partition: &Partition,
        position: Position,
        group: Option<GroupOffset>,
    ) -> KafkaResult<()> {
        let seek = || {
            let (consumer, Partition { topic, number }) = (self.consumer.clone(), partition.clone());
            on_thread(move || {
                consumer.seek(&topic, number, Offset::Offset(position.next_offset), REQUEST_TIMEOUT)
            })
        };
        // The client refuses until it has begun to fetch, a moment after the assignment.
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        while let Err(error) = seek().await {
            if Instant::now() > deadline {
                return Err(error);
            }
            sleep(SEEK_AGAIN_AFTER).await;
        }
        self.copy_position(partition, position)?;
        // Automatic commits only move forward, so moving the offset back, or marking it as a copy, takes an explicit one.
        if group.is_some_and(|group| group.offset > position.next_offset || !group.is_copy) {
            self.consumer.commit(&copy_of(partition, position)?, CommitMode::Async)?;
        }
        Ok(())
    }

    /// Lets the group's offset move on to `position`.
    pub fn copy_position(&self, partition: &Partition, position: Position) -> KafkaResult<()> {
        self.consumer.store_offsets(&copy_of(partition, position)?)
    }

    /// Commits the offsets and leaves, so that the others need not wait for the session to end.
    pub async fn leave(self) {
        drop((self.consumer, self.assigned, self.topic_ids, self.in_use));
        let _ = timeout(LEAVE_TIMEOUT, self.closed).await;
    }
}

fn copy_of(partition: &Partition, position: Position) -> KafkaResult<TopicPartitionList> {
    let mut offsets = TopicPartitionList::new();
    let mut copy = offsets.add_partition(&partition.topic, partition.number);
    copy.set_offset(Offset::Offset(position.next_offset))?;
    copy.set_metadata(COPY_MARK);
    Ok(offsets)
}

/// Makes a call that blocks. It is not on tokio's blocking pool, which a process waits for when it stops: the call
/// may be left with the last reference to a consumer, and closing one has no deadline.
async fn on_thread<T: Send + 'static>(
    call: impl FnOnce() -> KafkaResult<T> + Send + 'static,
) -> KafkaResult<T> {
    let (answer, answered) = oneshot::channel();
    thread::spawn(move || drop(answer.send(call())));
    answered.await.unwrap_or(Err(KafkaError::Canceled))
}

/// The rebalance callback. It gives a partition its own queue before the first record of it is fetched.
pub(crate) struct Splitter {
    consumer: OnceLock<Weak<StreamConsumer<Splitter>>>,
    /// A queue stays while its partition is away, and serves again if it comes back.
    split: Mutex<HashMap<Partition, watch::Sender<bool>>>,
    queues: UnboundedSender<Assignment>,
}

impl ClientContext for Splitter {}

impl ConsumerContext for Splitter {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let (Rebalance::Assign(moved) | Rebalance::Revoke(moved)) = rebalance else { return };
        let is_ours = matches!(rebalance, Rebalance::Assign(_));
        let Some(consumer) = self.consumer.get().and_then(Weak::upgrade) else { return };
        let mut split = self.split.lock().unwrap_or_else(PoisonError::into_inner);
        for element in moved.elements() {
            let partition = Partition { topic: element.topic().to_owned(), number: element.partition() };
            match split.entry(partition.clone()) {
                Entry::Occupied(known) => _ = known.get().send_replace(is_ours),
                Entry::Vacant(new) => {
                    if let Some(queue) = consumer.split_partition_queue(&partition.topic, partition.number) {
                        let is_ours = new.insert(watch::Sender::new(is_ours)).subscribe();
                        let _ = self.queues.send(Assignment { partition, queue, is_ours });
                    }
                }
            }
        }
    }
}

//! Asks Kafka for a topic's id, which tells it from an earlier topic of the same name.

use std::ffi::{CString, c_int};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};
use rdkafka::{ClientConfig, bindings as c};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use uuid::Uuid;

/// A process cannot exit while this request is open, so the timeout is short.
const TIMEOUT_MS: c_int = 2000;

/// It has a client of its own: on the consumer's connections, a request would wait behind an open fetch.
pub(crate) struct TopicIds {
    settings: ClientConfig,
    client: Mutex<Option<Arc<BaseConsumer>>>,
}

impl TopicIds {
    pub fn new(kafka: &ClientConfig) -> Self {
        let mut settings = kafka.clone();
        // The consumer logs the same outages.
        settings.remove("group.id").set_log_level(RDKafkaLogLevel::Critical);
        Self { settings, client: Mutex::default() }
    }

    /// A broker older than Kafka 2.8 has no ids, and gives every topic the nil one.
    pub async fn of(&self, topic: &str) -> Result<Uuid> {
        let (client, name) = (self.client().await?, CString::new(topic)?);
        let used = Arc::downgrade(&client);
        let id = spawn_blocking(move || {
            // Nothing else polls this client, so its queue of connection errors would grow.
            while client.poll(Duration::ZERO).is_some() {}
            describe(&client, &name)
        });
        let id = id.await?;
        if id.is_err() {
            // A client keeps asking one broker, even a dead one. A new client asks one that is alive.
            let failed = self.client.lock().await.take_if(|client| Arc::as_ptr(client) == used.as_ptr());
            spawn_blocking(|| drop(failed));
        }
        id.with_context(|| format!("Kafka does not give the id of {topic}"))
    }

    async fn client(&self) -> KafkaResult<Arc<BaseConsumer>> {
        Ok(match &mut *self.client.lock().await {
            Some(client) => client.clone(),
            none => none.insert(Arc::new(self.settings.create()?)).clone(),
        })
    }
}

/// librdkafka has this call, and the `rdkafka` crate does not wrap it.
#[expect(unsafe_code)]
fn describe(client: &BaseConsumer, topic: &CString) -> KafkaResult<Uuid> {
    let handle = client.client().native_ptr();
    // SAFETY: `client` and `topic` outlive the block. Each object that is made here is destroyed once, after its
    // last use, and there is no early return. The description and its id belong to the event, and are read before
    // that is destroyed. The request always ends in an event, at the latest when it times out.
    unsafe {
        let names = c::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        let options = c::rd_kafka_AdminOptions_new(handle, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        c::rd_kafka_AdminOptions_set_request_timeout(options, TIMEOUT_MS, ptr::null_mut(), 0);
        let replies = c::rd_kafka_queue_new(handle);
        c::rd_kafka_DescribeTopics(handle, names, options, replies);
        let mut event = ptr::null_mut::<c::rd_kafka_event_t>();
        while event.is_null() {
            event = c::rd_kafka_queue_poll(replies, TIMEOUT_MS);
        }

        let mut count = 0;
        let topics = c::rd_kafka_DescribeTopics_result_topics(event, &raw mut count);
        let id = match c::rd_kafka_event_error(event) {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR if count == 1 => {
                match c::rd_kafka_error_code(c::rd_kafka_TopicDescription_error(*topics)) {
                    RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => {
                        let id = c::rd_kafka_TopicDescription_topic_id(*topics);
                        Ok(Uuid::from_u64_pair(
                            c::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned(),
                            c::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned(),
                        ))
                    }
                    error => Err(error),
                }
            }
            error => Err(error),
        };

        c::rd_kafka_event_destroy(event);
        c::rd_kafka_queue_destroy(replies);
        c::rd_kafka_AdminOptions_destroy(options);
        c::rd_kafka_TopicCollection_destroy(names);
        id.map_err(|error| KafkaError::AdminOp(error.into()))
    }
}

//! A Kafka record, and what the inbox reads from it without knowing its type.

use rdkafka::Message;
use serde::Deserialize;
use uuid::Uuid;

use crate::failure::Undecodable;

/// Ids, sources and keys are indexed, and an entry of a PostgreSQL index holds about 2,700 bytes.
const MAX_NAME_BYTES: usize = 512;

/// One partition of a topic: the unit of order, and so of locking.
#[derive(Clone, Debug, PartialEq, Eq, Hash, sqlx::FromRow)]
pub(crate) struct Partition {
    pub topic: String,
    #[sqlx(rename = "partition")]
    pub number: i32,
}

/// What identifies an event. CloudEvents makes an id unique only within its source.
#[derive(sqlx::FromRow)]
pub(crate) struct EventId {
    pub source: String,
    pub event_id: String,
}

#[derive(sqlx::FromRow)]
pub(crate) struct Record {
    pub source: String,
    pub event_id: String,
    /// Its Kafka key, or `None` if the consumer's events are independent of each other.
    pub key: Option<String>,
    pub kafka_offset: i64,
    pub payload: Vec<u8>,
    /// `None` for a record that is not an event. It is not stored, so call [`Record::read_type`] after a query.
    #[sqlx(skip)]
    pub event_type: Option<String>,
}

impl Record {
    pub fn new(message: &impl Message, ordered: bool) -> Self {
        let payload = message.payload().unwrap_or_default().to_vec();
        let (source, event_id, event_type) = match EnvelopeHeader::of(&payload) {
            Ok(header) => (header.source, header.id, Some(header.event_type)),
            // It has no id, so one is made from its offset and its bytes. Reading it again then makes no second
            // dead letter.
            Err(_) => (
                format!("kafka:{}/{}/{}", message.topic(), message.partition(), message.offset()),
                Uuid::new_v5(&Uuid::NAMESPACE_OID, &payload).to_string(),
                None,
            ),
        };
        let key =
            message.key().filter(|_| ordered).map(|key| text(&String::from_utf8_lossy(key), MAX_NAME_BYTES));
        Self { source, event_id, key, kafka_offset: message.offset(), payload, event_type }
    }

    pub fn read_type(&mut self) {
        self.event_type = EnvelopeHeader::of(&self.payload).ok().map(|header| header.event_type);
    }
}

/// The fields of an envelope that say which event it is.
#[derive(Deserialize)]
pub(crate) struct EnvelopeHeader {
    id: String,
    source: String,
    #[serde(rename = "type")]
    pub event_type: String,
}

impl EnvelopeHeader {
    pub fn of(payload: &[u8]) -> Result<Self, Undecodable> {
        let header: Self = serde_json::from_slice(payload)?;
        for (field, value) in [("id", &header.id), ("source", &header.source)] {
            if value.is_empty() || value.len() > MAX_NAME_BYTES || value.contains('\0') {
                return Err(Undecodable(format!(
                    "`{field}` must have 1 to {MAX_NAME_BYTES} bytes, and no NUL"
                )));
            }
        }
        Ok(header)
    }
}

/// One field of every record, to be bound as an array.
pub(crate) fn column<'a, T>(records: &'a [Record], field: impl FnMut(&'a Record) -> T) -> Vec<T> {
    records.iter().map(field).collect()
}

/// Cuts `value` to a length, and replaces NUL, which PostgreSQL refuses in text.
pub(crate) fn text(value: &str, max_bytes: usize) -> String {
    value[..value.floor_char_boundary(max_bytes)].replace('\0', "?")
}

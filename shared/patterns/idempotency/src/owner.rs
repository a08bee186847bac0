//! Turns any name for a caller into the UUID that the table stores.

use aws_lc_rs::digest::{SHA256, digest};
use uuid::{Uuid, Version};

use crate::id::uuid_from;

/// Whose key it is: a `Uuid` or any text, such as a user name. Two owners can use the same key and never meet.
///
/// Text is stored as a hash, so it may have any length, and an e-mail address does not end up in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(pub(crate) Uuid);

impl From<Uuid> for Owner {
    fn from(id: Uuid) -> Self {
        Self(id)
    }
}

impl From<&str> for Owner {
    fn from(text: &str) -> Self {
        match Uuid::try_parse(text) {
            // A UUID and its usual text are one owner. Version 8 is the exception, because hashes have that
            // version: a user who took the hash of "ada" as a name would otherwise share Ada's keys.
            Ok(id) if id.get_version() != Some(Version::Custom) && id.to_string() == text => Self(id),
            _ => Self(uuid_from(digest(&SHA256, text.as_bytes()))),
        }
    }
}

impl From<&String> for Owner {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

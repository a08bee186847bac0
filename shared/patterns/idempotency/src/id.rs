//! Derives a new row's id from the key, so that a repeat is caught even by a database that never saw the key.

use aws_lc_rs::digest::Digest;
use serde::Serialize;
use uuid::{Builder, Uuid};

use crate::table::fingerprint;
use crate::{Error, Key, Owner};

impl Key {
    /// An id that is the same for every repeat of `request` by `owner`, and for no other request.
    ///
    /// If rows move to another database and their keys do not, a repeat finds its id taken there.
    pub fn derive_id(&self, owner: impl Into<Owner>, request: &impl Serialize) -> Result<Uuid, Error> {
        Ok(uuid_from(fingerprint(&(owner.into().0, self.as_str(), request))?))
    }
}

/// A version 8 UUID from the hash's first bytes.
pub fn uuid_from(hash: Digest) -> Uuid {
    Builder::from_custom_bytes(std::array::from_fn(|index| hash.as_ref()[index])).into_uuid()
}

//! Names what a request creates, for a repeat that reaches a database which never saw the key.

use serde::Serialize;
use uuid::{Builder, Uuid};

use crate::claim::fingerprint;
use crate::{Error, Key};

impl Key {
    /// An id that is the same for every repeat of `request` by `owner`, and for no other request.
    ///
    /// If rows move to another database and their keys do not, a repeat finds its id taken there.
    pub fn derive_id(&self, owner: Uuid, request: &impl Serialize) -> Result<Uuid, Error> {
        let hash = fingerprint(&(owner, self.as_str(), request))?;
        Ok(Builder::from_custom_bytes(std::array::from_fn(|place| hash.as_ref()[place])).into_uuid())
    }
}

//! What a handler holds between claiming a key and committing its reply.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use pg::Tx;

use crate::{Error, Key, Owner, Reply, table};

/// What [`Key::begin`] found.
#[must_use]
pub enum Claimed {
    /// This is the first request with the key. Do the work on the claim, then commit it.
    First(Claim),
    /// An earlier request with the key has committed. Answer with its reply.
    Repeat(Reply),
}

/// A transaction that holds a key. It dereferences to the transaction, and commits only together with a reply.
/// Dropping it rolls the work back and frees the key.
#[must_use]
pub struct Claim {
    pub(crate) tx: Tx,
    pub(crate) key: Option<(Key, Owner)>,
}

impl Claim {
    /// For a route whose key is optional, when the client sent none. Its commit stores no reply.
    pub fn without_key(tx: Tx) -> Self {
        Self { tx, key: None }
    }

    /// Commits with a reply that says "not known yet", for work that goes on after the commit, such as a call to
    /// a bank. Call [`Key::store`] when the outcome is known.
    ///
    /// For `running_for`, a repeat gets [`Error::Running`]. After that it gets `reply`, so a crash cannot leave
    /// the key running for ever.
    pub async fn commit_provisional(mut self, reply: Reply, running_for: Duration) -> Result<Reply, Error> {
        self.store(&reply, Some(running_for)).await?;
        self.tx.commit().await?;
        Ok(reply)
    }

    pub(crate) async fn store(&mut self, reply: &Reply, running_for: Option<Duration>) -> Result<(), Error> {
        let Some((key, owner)) = &self.key else { return Ok(()) };
        table::store_reply(&mut self.tx, *owner, key, reply, running_for).await
    }
}

impl Deref for Claim {
    type Target = Tx;

    fn deref(&self) -> &Tx {
        &self.tx
    }
}

impl DerefMut for Claim {
    fn deref_mut(&mut self) -> &mut Tx {
        &mut self.tx
    }
}

impl Key {
    /// Stores the final reply under a key that is already claimed, in place of any provisional one.
    pub async fn store(
        &self,
        tx: &mut sqlx::PgTransaction<'_>,
        owner: impl Into<Owner>,
        reply: Reply,
    ) -> Result<Reply, Error> {
        table::store_reply(tx, owner.into(), self, &reply, None).await.map(|()| reply)
    }

    /// Like [`store`](Self::store), while the outcome is still unknown. See [`Claim::commit_provisional`].
    pub async fn store_provisional(
        &self,
        tx: &mut sqlx::PgTransaction<'_>,
        owner: impl Into<Owner>,
        reply: Reply,
        running_for: Duration,
    ) -> Result<Reply, Error> {
        table::store_reply(tx, owner.into(), self, &reply, Some(running_for)).await.map(|()| reply)
    }
}

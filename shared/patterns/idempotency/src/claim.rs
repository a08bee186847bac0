//! The idempotency key pattern: the key, the work and the reply commit in one transaction.

use pg::Tx;
use serde::Serialize;

use crate::table::{self, fingerprint};
use crate::{Claim, Claimed, Error, Key, Owner, Reply};

impl Key {
    /// Begins a request: claims the key in `tx`, or finds the reply that the first request with it got.
    ///
    /// `owner` is the caller. `request` is all that makes two requests the same: the route and its input.
    pub async fn begin(
        &self,
        mut tx: Tx,
        owner: impl Into<Owner>,
        request: &impl Serialize,
    ) -> Result<Claimed, Error> {
        let owner = owner.into();
        Ok(match self.claim(&mut tx, owner, request).await? {
            None => Claimed::First(Claim { tx, key: Some((self.clone(), owner)) }),
            Some(reply) => Claimed::Repeat(reply),
        })
    }

    /// Like [`begin`](Self::begin), for a transaction that other code commits. It returns the first reply if
    /// this is a repeat. After `None`, do the work and then call [`store`](Self::store).
    pub async fn claim(
        &self,
        tx: &mut sqlx::PgTransaction<'_>,
        owner: impl Into<Owner>,
        request: &impl Serialize,
    ) -> Result<Option<Reply>, Error> {
        let (owner, fingerprint) = (owner.into(), fingerprint(request)?);
        // The primary key is the lock. If another request holds the key, this waits for its commit or rollback.
        if table::insert_key(tx, owner, self, &fingerprint).await? {
            return Ok(None);
        }
        let first = table::find_key(tx, owner, self).await?.ok_or(Error::Running)?;
        if first.fingerprint != fingerprint.as_ref() {
            return Err(Error::Reused);
        }
        first.reply().map(Some).ok_or(Error::Running)
    }
}

impl Claim {
    /// Commits the key and the work together with `reply`, which every repeat then gets.
    pub async fn commit(mut self, reply: Reply) -> Result<Reply, Error> {
        self.store(&reply, None).await?;
        self.tx.commit().await?;
        Ok(reply)
    }
}

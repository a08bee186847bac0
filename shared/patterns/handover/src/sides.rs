//! The two sides of a slice, and the proof that their copies match.

use std::time::Duration;

use tokio::time::sleep;

use crate::error::refused;
use crate::{Peer, Result};

/// How often the owner is asked whether it has drained. Its outbox usually empties within milliseconds.
const DRAIN_CHECK: Duration = Duration::from_millis(5);

/// A slice's two sides, as the coordinator reaches them.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    /// The slice's name.
    pub slice: &'a str,
    /// The side that takes the writes now.
    pub owner: &'a Peer,
    /// The side that keeps the copy.
    pub follower: &'a Peer,
}

/// Proof that the copies matched. Only this type can start a hand-over. It comes from [`Sides::verify`].
pub struct Verified<'a>(pub(crate) Sides<'a>);

impl<'a> Sides<'a> {
    /// Compares the copies, and refuses with the reason unless they match. Writes go on meanwhile.
    pub async fn verify(self) -> Result<Verified<'a>> {
        let comparison = self.compare().await?;
        if comparison.different > 0 {
            return refused(comparison.to_string());
        }
        Ok(Verified(self))
    }

    /// Waits until the follower has every change, and the owner's other work on the slice is done.
    pub(crate) async fn drain(self) -> Result<()> {
        self.follower.catch_up(self.slice).await?;
        while !self.owner.call::<bool>(self.slice, "drained", &()).await? {
            sleep(DRAIN_CHECK).await;
        }
        Ok(())
    }
}

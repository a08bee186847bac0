//! Compares the content of the two copies, page by page, while writes go on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::error::refused;
use crate::table::{Fingerprint, after};
use crate::{Peer, Result, Role, Sides, Slice};

/// About half a megabyte of fingerprints.
const PAGE: usize = 5000;
/// Enough to find the cause, and few enough to read.
const EXAMPLES: usize = 10;

/// The result of [`Sides::compare`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// The records looked at.
    pub compared: usize,
    /// Those that differ, and that no change in the feed will fix.
    pub different: usize,
    /// The first few of them.
    pub examples: Vec<Difference>,
}

/// A record whose copies differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// Its [`Table::kind`](crate::Table::kind).
    pub kind: String,
    /// Its id.
    pub id: Uuid,
    /// The side that does not have it at all.
    pub missing_from: Option<String>,
    /// The fields that differ, if both sides have it.
    pub fields: Vec<String>,
}

/// One page of a side's fingerprints. It has every record from the requested id up to `to`.
struct Scan {
    prints: BTreeMap<Uuid, Fingerprint>,
    to: Uuid,
}

impl Sides<'_> {
    /// Finds the records that differ. A record whose change is still in the feed does not count.
    pub async fn compare(self) -> Result<Comparison> {
        self.check_copying().await?;
        self.follower.catch_up(self.slice).await?;
        let mut comparison = Comparison::default();
        for kind in self.owner.call::<Vec<String>>(self.slice, "kinds", &()).await? {
            let mut next = Some(Uuid::nil());
            while let Some(from) = next {
                next = after(self.compare_page(&kind, from, &mut comparison).await?);
            }
        }
        Ok(comparison)
    }

    /// Refuses unless the roles are as given, and the follower has finished its backfill.
    pub async fn check_copying(self) -> Result<()> {
        let (owner, follower) =
            tokio::try_join!(self.owner.status(self.slice), self.follower.status(self.slice))?;
        if owner.retired {
            return refused("The slice is retired, so only one copy is kept.");
        }
        if (owner.role, follower.role) != (Role::Owner, Role::Follower) {
            return refused("A hand-over of the slice has not ended yet.");
        }
        match follower.backfilling {
            Some(copied) => {
                refused(format!("The backfill has copied {copied} of {} records.", owner.records))
            }
            None => Ok(()),
        }
    }

    /// Returns the id up to which it has compared.
    async fn compare_page(self, kind: &str, from: Uuid, comparison: &mut Comparison) -> Result<Uuid> {
        // The follower is read first. Versions only grow, so a record that is newer on the follower is then a true
        // difference, and not a write that came between the two reads.
        let before = self.scan(self.follower, kind, from).await?;
        let owner = self.scan(self.owner, kind, from).await?;
        let mut to = before.to.min(owner.to);
        let ids: BTreeSet<Uuid> = before.prints.keys().chain(owner.prints.keys()).copied().collect();
        let verdict = |id: &Uuid| judge(owner.prints.get(id), before.prints.get(id));

        // A change may have been delivered between the two reads. Reading the follower again shows that.
        let mut later = None;
        if ids.range(..=to).any(|id| verdict(id) == Verdict::Behind) {
            to = to.min(later.insert(self.scan(self.follower, kind, from).await?).to);
        }
        for id in ids.range(..=to) {
            let arrived = || {
                let copy = later.as_ref().and_then(|scan| scan.prints.get(id));
                matches!(judge(owner.prints.get(id), copy), Verdict::Alike | Verdict::Ahead)
            };
            comparison.compared += 1;
            if verdict(id) == Verdict::Ahead || (verdict(id) == Verdict::Behind && !arrived()) {
                comparison.different += 1;
                if comparison.examples.len() < EXAMPLES {
                    comparison.examples.push(self.explain(kind, *id).await?);
                }
            }
        }
        Ok(to)
    }

    async fn scan(self, side: &Peer, kind: &str, from: Uuid) -> Result<Scan> {
        let prints: Vec<Fingerprint> = side.call(self.slice, "fingerprints", &(kind, from)).await?;
        let to = prints.get(PAGE - 1).map_or(Uuid::max(), |last| last.id);
        Ok(Scan { prints: prints.into_iter().map(|print| (print.id, print)).collect(), to })
    }

    async fn explain(self, kind: &str, id: Uuid) -> Result<Difference> {
        let mut difference = Difference { kind: kind.to_owned(), id, missing_from: None, fields: Vec::new() };
        let mut copies = Vec::new();
        for side in [self.owner, self.follower] {
            let found: Vec<Map<String, Value>> = side.call(self.slice, "record", &(kind, id)).await?;
            if found.is_empty() {
                difference.missing_from = Some(side.name().to_owned());
            }
            copies.extend(found);
        }
        if let [ours, theirs] = &copies[..] {
            let fields: BTreeSet<&String> = ours.keys().chain(theirs.keys()).collect();
            difference.fields =
                fields.into_iter().filter(|&f| ours.get(f) != theirs.get(f)).cloned().collect();
        }
        Ok(difference)
    }
}

#[derive(PartialEq)]
enum Verdict {
    /// The same, or about to be overwritten whole by a change in the feed.
    Alike,
    /// The follower lacks the record, or has older or other content.
    Behind,
    /// The follower has a record or a version that the owner does not.
    Ahead,
}

fn judge(owner: Option<&Fingerprint>, copy: Option<&Fingerprint>) -> Verdict {
    match (owner, copy) {
        (None, _) => Verdict::Ahead,
        (Some(owner), Some(copy)) if copy.version > owner.version => Verdict::Ahead,
        (Some(owner), copy) if owner.queued || copy.is_some_and(|copy| copy.hash == owner.hash) => {
            Verdict::Alike
        }
        _ => Verdict::Behind,
    }
}

impl Slice {
    pub(crate) async fn fingerprints(&self, (kind, from): (String, Uuid)) -> Result<Vec<Fingerprint>> {
        self.table(&kind)?.fingerprints(&self.db, self.name, from, PAGE as i64).await
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.different == 0 {
            return write!(f, "The copies match in all {} records.", self.compared);
        }
        let examples: Vec<String> = self.examples.iter().map(Difference::to_string).collect();
        write!(
            f,
            "The copies differ in {} of {} records: {}.",
            self.different,
            self.compared,
            examples.join("; ")
        )
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.missing_from {
            Some(side) => write!(f, "{} {} is missing from the {side} side", self.kind, self.id),
            None => write!(f, "{} {} differs in {}", self.kind, self.id, self.fields.join(", ")),
        }
    }
}

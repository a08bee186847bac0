//! The kinds of rule that a check is made of, and how each is applied.

use anyhow::Result;
use facts::Fact;
use operator::Client;

use crate::answer::Answer;
use crate::findings::Findings;
use crate::{console, events};

/// `of` and `on` say what kind of thing the ids stand for, such as "order".
pub enum Rule {
    /// The query finds nothing.
    None { of: &'static str, service: &'static str, query: &'static str },
    /// These queries, each as `(of, query)`, find nothing in any service that has a database.
    NoneAnywhere(&'static [(&'static str, &'static str)]),
    /// Both sides have the same ids, and the same fact for each.
    Agree { on: &'static str, left: Side, right: Side },
    /// The monolith and the service hold the same records.
    SlicesMatch,
    /// Each event that went into an outbox is in the inbox of each of its consumers.
    EventsArrived,
}

pub struct Side {
    /// What a finding calls this side, such as "the catalogue".
    name: &'static str,
    service: &'static str,
    query: &'static str,
}

impl Side {
    pub const fn new(name: &'static str, service: &'static str, query: &'static str) -> Self {
        Self { name, service, query }
    }
}

impl Rule {
    pub async fn apply(&self, admin: &Client, findings: &mut Findings) -> Result<()> {
        let outcome = match self {
            Self::None { of, service, query } => report_all(admin, of, service, query, findings).await,
            Self::NoneAnywhere(queries) => {
                for service in console::services_with_databases(admin).await? {
                    for (of, query) in *queries {
                        let outcome = report_all(admin, of, &service, query, findings).await;
                        findings.add_if_unanswered(outcome)?;
                    }
                }
                Ok(())
            }
            Self::Agree { on, left, right } => compare(admin, on, left, right, findings).await,
            Self::SlicesMatch => console::compare_slices(admin, findings).await,
            Self::EventsArrived => events::find_lost(admin, findings).await,
        };
        findings.add_if_unanswered(outcome)
    }
}

async fn report_all(
    admin: &Client,
    thing: &str,
    service: &str,
    query: &'static str,
    findings: &mut Findings,
) -> Result<()> {
    let mut answer = Answer::fetch(admin, service, query).await?;
    while let Some(Fact { id, text }) = answer.next()? {
        findings.add(format!("{thing} {id}: {text}, in {service}"));
    }
    Ok(())
}

/// A merge join of two answers, which are both sorted by id.
async fn compare(
    admin: &Client,
    thing: &str,
    left: &Side,
    right: &Side,
    findings: &mut Findings,
) -> Result<()> {
    let fetch = |side: &Side| Answer::fetch(admin, side.service, side.query);
    let mut answers: [Answer; 2] = tokio::try_join!(fetch(left), fetch(right))?.into();
    let mut heads = [answers[0].next()?, answers[1].next()?];

    while let Some(id) = heads.iter().flatten().map(|head| &head.id).min().cloned() {
        let mut texts = [None, None];
        for side in 0..2 {
            if let Some(fact) = heads[side].take_if(|head| head.id == id) {
                (texts[side], heads[side]) = (Some(fact.text), answers[side].next()?);
            }
        }
        if texts[0] != texts[1] {
            let [ours, theirs] = texts.map(|text| text.unwrap_or("nothing".into()));
            findings.add(format!("{thing} {id}: {ours} in {}, but {theirs} in {}", left.name, right.name));
        }
    }
    Ok(())
}

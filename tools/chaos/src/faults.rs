//! The faults. Each breaks something, holds it so for a while, and mends it.

use std::time::Duration;

use e2e::System;
use serde_json::json;
use tokio::time::sleep;

use crate::calls::{Session, insist, until};
use crate::kafka::Reader;
use crate::network::Network;

/// For each piece in each direction, so a transaction of five statements takes two seconds.
const DELAY: Duration = Duration::from_millis(200);

/// The stack, and the handles by which it is broken.
pub struct Target {
    pub system: System,
    pub network: Network,
    pub readers: Vec<Reader>,
    pub admin: Session,
}

pub struct Fault {
    pub kind: Kind,
    pub lasts: Duration,
}

pub enum Kind {
    /// SIGKILL, which for PostgreSQL is an immediate stop.
    Kill(String),
    Freeze(String),
    KillLeader {
        topic: &'static str,
    },
    /// `reader` and `path` are places in the [`Target`]'s lists.
    Redeliver {
        reader: usize,
        topic: &'static str,
    },
    Network {
        path: usize,
        trouble: Trouble,
    },
    DropSlot,
    MoveSlice(&'static str),
}

#[derive(Clone, Copy)]
pub enum Trouble {
    Cut,
    Delay,
    Stall,
    HalfClose,
    DropReplies,
}

impl Fault {
    /// Returns when the fault has ended.
    pub async fn inflict(&self, target: &Target) {
        let Target { system, network, readers, admin } = target;
        let kill = async |name: &str| {
            system.pymusic(&["kill", name]).await;
            sleep(self.lasts).await;
            network.start(system, name).await;
        };
        match &self.kind {
            Kind::Kill(name) => kill(name).await,
            Kind::KillLeader { topic } => kill(&readers[0].leader_of(topic).await).await,
            Kind::Freeze(name) => {
                system.pymusic(&["pause", name]).await;
                sleep(self.lasts).await;
                system.pymusic(&["resume", name]).await;
            }
            Kind::Redeliver { reader, topic } => {
                let reader = &readers[*reader];
                system.pymusic(&["stop", reader.service]).await;
                reader.rewind(topic).await;
                network.start(system, reader.service).await;
            }
            Kind::Network { path, trouble } => {
                let links = &network.paths[*path].links;
                links.iter().for_each(|link| match trouble {
                    Trouble::Cut => link.cut(),
                    Trouble::Delay => link.delay(DELAY),
                    Trouble::Stall => link.freeze(),
                    Trouble::HalfClose => link.half_close(),
                    Trouble::DropReplies => link.drop_replies(),
                });
                sleep(self.lasts).await;
                links.iter().for_each(|link| link.heal());
            }
            Kind::DropSlot => {
                // The slot is temporary, so it goes with the process that holds it.
                let sql = "select pg_terminate_backend(active_pid) from pg_replication_slots where active";
                let payments = system.database("payments");
                until("dropping the slot", async || sqlx::query(sql).fetch_one(&payments).await).await;
            }
            Kind::MoveSlice(slice) => {
                let enter = async |phase| {
                    let call = admin.client().await.put(&format!("/admin/strangler/{slice}"));
                    insist(call.json(json!({ "phase": phase }))).await.expect(200);
                };
                enter("legacy").await;
                sleep(self.lasts).await;
                enter("service").await;
            }
        }
    }

    pub fn describe(&self, target: &Target) -> String {
        let lasts = format!("for {:.1} s", self.lasts.as_secs_f64());
        match &self.kind {
            Kind::Kill(name) => format!("killing {name} {lasts}"),
            Kind::Freeze(name) => format!("freezing {name} {lasts}"),
            Kind::KillLeader { topic } => format!("killing a leader of {topic} {lasts}"),
            Kind::Redeliver { reader, topic } => {
                format!("redelivering {topic} to {}", target.readers[*reader].group)
            }
            Kind::Network { path, trouble } => {
                let harming = match trouble {
                    Trouble::Cut => "cutting",
                    Trouble::Delay => "delaying",
                    Trouble::Stall => "stalling",
                    Trouble::HalfClose => "half-closing",
                    Trouble::DropReplies => "dropping the replies on",
                };
                format!("{harming} {} {lasts}", target.network.paths[*path].name)
            }
            Kind::DropSlot => "dropping the replication slot".into(),
            Kind::MoveSlice(slice) => format!("moving slice {slice} to the monolith {lasts}"),
        }
    }
}

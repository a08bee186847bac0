//! The faults. Each breaks something, leaves it broken for a while, and repairs it.

use std::time::Duration;

use e2e::System;
use serde_json::json;
use tokio::time::sleep;

use crate::calls::{Session, retry, send_until_answered};
use crate::kafka::ConsumerGroup;
use crate::network::Network;

/// Added to each request and to each reply, so a transaction of five statements takes two seconds.
const DELAY: Duration = Duration::from_millis(200);

/// The stack, and the links and clients that faults are injected through.
pub struct Target {
    pub system: System,
    pub network: Network,
    pub groups: Vec<ConsumerGroup>,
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
    /// Rewinds a consumer group, so that it reads a topic again. `group` is an index into [`Target::groups`].
    Redeliver {
        group: usize,
        topic: &'static str,
    },
    /// `path` is an index into [`Network::paths`].
    Network {
        path: usize,
        fault: LinkFault,
    },
    DropSlot,
    MoveSlice(&'static str),
}

#[derive(Clone, Copy)]
pub enum LinkFault {
    Cut,
    Delay,
    Stall,
    HalfClose,
    DropReplies,
}

impl Fault {
    /// Returns when the fault has ended.
    pub async fn inject(&self, target: &Target) {
        let Target { system, network, groups, admin } = target;
        let kill = async |name: &str| {
            system.pymusic(&["kill", name]).await;
            sleep(self.lasts).await;
            network.start(system, name).await;
        };
        match &self.kind {
            Kind::Kill(name) => kill(name).await,
            Kind::KillLeader { topic } => kill(&groups[0].leader_of(topic).await).await,
            Kind::Freeze(name) => {
                system.pymusic(&["pause", name]).await;
                sleep(self.lasts).await;
                system.pymusic(&["resume", name]).await;
            }
            Kind::Redeliver { group, topic } => {
                let group = &groups[*group];
                system.pymusic(&["stop", group.service]).await;
                group.rewind(topic).await;
                network.start(system, group.service).await;
            }
            Kind::Network { path, fault } => {
                let links = &network.paths[*path].links;
                links.iter().for_each(|link| match fault {
                    LinkFault::Cut => link.cut(),
                    LinkFault::Delay => link.delay(DELAY),
                    LinkFault::Stall => link.freeze(),
                    LinkFault::HalfClose => link.half_close(),
                    LinkFault::DropReplies => link.drop_replies(),
                });
                sleep(self.lasts).await;
                links.iter().for_each(|link| link.heal());
            }
            Kind::DropSlot => {
                // The slot is temporary, so PostgreSQL drops it when the connection that holds it ends.
                let sql = "select pg_terminate_backend(active_pid) from pg_replication_slots where active";
                let payments = system.database("payments");
                retry("dropping the slot", async || sqlx::query(sql).fetch_one(&payments).await).await;
            }
            Kind::MoveSlice(slice) => {
                let enter = async |phase| {
                    let call = admin.client().await.put(&format!("/admin/strangler/{slice}"));
                    send_until_answered(call.json(json!({ "phase": phase }))).await.expect(200);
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
            Kind::Redeliver { group, topic } => {
                format!("redelivering {topic} to {}", target.groups[*group].name)
            }
            Kind::Network { path, fault } => {
                let verb = match fault {
                    LinkFault::Cut => "cutting",
                    LinkFault::Delay => "delaying",
                    LinkFault::Stall => "stalling",
                    LinkFault::HalfClose => "half-closing",
                    LinkFault::DropReplies => "dropping the replies on",
                };
                format!("{verb} {} {lasts}", target.network.paths[*path].name)
            }
            Kind::DropSlot => "dropping the replication slot".into(),
            Kind::MoveSlice(slice) => format!("moving slice {slice} to the monolith {lasts}"),
        }
    }
}

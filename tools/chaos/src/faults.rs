//! The faults. Each breaks something, leaves it broken for a while, and repairs it.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use e2e::System;
use serde_json::json;
use tokio::time::sleep;

use crate::calls::{Session, retry, send_until_answered};
use crate::kafka::ConsumerGroup;
use crate::network::{Network, Path};

/// Added to each request and to each reply, so a transaction of five statements takes two seconds.
const DELAY: Duration = Duration::from_millis(200);

/// The stack, and the links and clients that faults are injected through.
pub struct Target {
    pub system: System,
    pub network: Network,
    pub groups: Vec<ConsumerGroup>,
    pub admin: Session,
}

pub struct Fault<'a> {
    pub kind: Kind<'a>,
    pub lasts: Duration,
}

pub enum Kind<'a> {
    /// SIGKILL, which for PostgreSQL is an immediate stop.
    Kill(String),
    Freeze(String),
    /// Kills the broker that leads this topic's first partition.
    KillLeader(&'static str),
    /// Rewinds a consumer group, so that it reads this topic again.
    Redeliver(&'a ConsumerGroup, &'static str),
    Network(&'a Path, LinkFault),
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

impl Fault<'_> {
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
            Kind::KillLeader(topic) => kill(&groups[0].leader_of(topic).await).await,
            Kind::Freeze(name) => {
                system.pymusic(&["pause", name]).await;
                sleep(self.lasts).await;
                system.pymusic(&["resume", name]).await;
            }
            Kind::Redeliver(group, topic) => {
                system.pymusic(&["stop", group.service]).await;
                group.rewind(topic).await;
                network.start(system, group.service).await;
            }
            Kind::Network(Path { links, .. }, fault) => {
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
}

impl Display for Fault<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let lasts = format!("for {:.1} s", self.lasts.as_secs_f64());
        match &self.kind {
            Kind::Kill(name) => write!(f, "killing {name} {lasts}"),
            Kind::Freeze(name) => write!(f, "freezing {name} {lasts}"),
            Kind::KillLeader(topic) => write!(f, "killing a leader of {topic} {lasts}"),
            Kind::Redeliver(group, topic) => write!(f, "redelivering {topic} to {}", group.name),
            Kind::Network(path, fault) => {
                let verb = match fault {
                    LinkFault::Cut => "cutting",
                    LinkFault::Delay => "delaying",
                    LinkFault::Stall => "stalling",
                    LinkFault::HalfClose => "half-closing",
                    LinkFault::DropReplies => "dropping the replies on",
                };
                write!(f, "{verb} {} {lasts}", path.name)
            }
            Kind::DropSlot => write!(f, "dropping the replication slot"),
            Kind::MoveSlice(slice) => write!(f, "moving slice {slice} to the monolith {lasts}"),
        }
    }
}

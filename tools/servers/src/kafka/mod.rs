//! Apache Kafka in KRaft mode: every node is both a broker and a controller.

mod install;

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use tokio::net::TcpStream;

use crate::{Process, Signals};
pub use install::{jars, java};

/// The id keeps a node from joining the wrong cluster. Each of ours has its own ports, so they can all share one id.
const CLUSTER_ID: &str = "cHltdXNpYy1sb2NhbC1rYQ";
/// As in Kafka's own scripts, each variable replaces its default. These favour a quick start and little memory.
const JVM_OPTIONS: [(&str, &str); 2] = [
    ("KAFKA_HEAP_OPTS", "-Xms64m -Xmx384m"),
    ("KAFKA_JVM_PERFORMANCE_OPTS", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData"),
];

/// Where one node keeps its data and listens.
#[derive(Clone)]
pub struct Broker {
    pub dir: PathBuf,
    pub log: PathBuf,
    pub port: u16,
    pub controller_port: u16,
}

/// A cluster. Each node can be started any number of times, by its index.
pub struct Kafka {
    java: PathBuf,
    libraries: PathBuf,
    brokers: Vec<Broker>,
}

impl Kafka {
    /// Finds Java, fetches Kafka unless it is in the cache, and writes each node's settings and empty storage.
    pub async fn prepare(brokers: Vec<Broker>) -> Result<Self> {
        let kafka = Self { java: install::java()?, libraries: install::libraries().await?, brokers };
        for (index, broker) in kafka.brokers.iter().enumerate() {
            // The JVM unpacks native libraries here, and a killed one leaves them behind.
            let _ = fs::remove_dir_all(broker.dir.join("tmp"));
            fs::create_dir_all(broker.dir.join("tmp"))?;
            fs::write(broker.dir.join("broker.properties"), kafka.settings(index))?;
            fs::write(broker.dir.join("log4j2.properties"), include_str!("log4j2.properties"))?;
            if !broker.dir.join("data/meta.properties").exists() {
                let mut format = kafka.command(&broker.dir, "kafka.tools.StorageTool");
                format.args(["format", "--cluster-id", CLUSTER_ID, "--config", "broker.properties"]);
                Process::spawn("Kafka's storage tool", format, &broker.log, Signals::default())?
                    .finish()
                    .await?;
            }
        }
        Ok(kafka)
    }

    pub fn spawn(&self, index: usize) -> Result<Process> {
        let broker = &self.brokers[index];
        let mut command = self.command(&broker.dir, "kafka.Kafka");
        command.arg("broker.properties");
        Process::spawn("kafka", command, &broker.log, Signals::default())
    }

    /// The brokers, as `bootstrap.servers` takes them.
    pub fn hosts(&self) -> String {
        self.brokers.iter().map(|broker| format!("127.0.0.1:{}", broker.port)).collect::<Vec<_>>().join(",")
    }

    /// A broker opens its port only once it has recovered its logs and joined the cluster.
    pub async fn is_ready(&self, index: usize) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.brokers[index].port)).await.is_ok()
    }

    fn settings(&self, index: usize) -> String {
        let Broker { port, controller_port, .. } = self.brokers[index];
        let voters =
            self.brokers.iter().zip(1..).map(|(node, id)| format!("{id}@127.0.0.1:{}", node.controller_port));
        let copies = self.brokers.len().min(3);
        let needed = copies / 2 + 1;
        // Kafka acknowledges before it syncs, and counts on other brokers to survive a power cut.
        let flush = if copies == 1 { "log.flush.interval.messages=1" } else { "" };
        format!(
            "{common}\n\
             node.id={id}\n\
             controller.quorum.voters={voters}\n\
             listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}\n\
             advertised.listeners=PLAINTEXT://127.0.0.1:{port}\n\
             default.replication.factor={copies}\n\
             min.insync.replicas={needed}\n\
             offsets.topic.replication.factor={copies}\n\
             transaction.state.log.replication.factor={copies}\n\
             transaction.state.log.min.isr={needed}\n\
             {flush}\n",
            common = include_str!("broker.properties"),
            id = index + 1,
            voters = voters.collect::<Vec<_>>().join(","),
        )
    }

    /// It runs in the node's folder, so that no path has to survive the escaping of a properties file.
    fn command(&self, dir: &Path, class: &str) -> Command {
        let mut command = Command::new(&self.java);
        for (variable, default) in JVM_OPTIONS {
            command.args(std::env::var(variable).as_deref().unwrap_or(default).split_whitespace());
        }
        command.args([
            "-Dlog4j2.configurationFile=log4j2.properties",
            "-Djava.io.tmpdir=tmp",
            "-Djava.awt.headless=true",
        ]);
        command.arg("-cp").arg(self.libraries.join("*")).arg(class).current_dir(dir).stdin(Stdio::null());
        command
    }
}

//! The connections that can be broken.
//!
//! The first replica of each service reaches its database and its peers through links: TCP proxies that fail on
//! command. The second replica connects directly, so a fault hits only one of them, as a partition would.
//! People reach the gateway through a link too. Kafka has none: a broker tells clients its own address, so they
//! would bypass the link.

use std::collections::BTreeMap;

use e2e::{Client, System};
use futures::future::join_all;
use serde_json::Value;
use testkit::Link;
use url::Url;

#[derive(Default)]
pub struct Network {
    pub paths: Vec<Path>,
    /// The `--set` flags that point each process at its links.
    settings: BTreeMap<String, Vec<String>>,
    gateway: String,
}

/// The links from one process to every replica of another.
pub struct Path {
    pub name: String,
    pub links: Vec<Link>,
}

impl Network {
    /// Makes only the link from the people to the gateway, which needs no restart.
    pub async fn to_gateway(system: &System) -> Self {
        let mut network = Self::default();
        network.gateway = network.link("people to gateway".into(), &system.about["gateway"]).await;
        network
    }

    /// Makes the services' links, and restarts the services that use them.
    pub async fn link_services(&mut self, system: &System) {
        let about = &system.about;
        // The console keeps its direct connections: the audit and the slices' moves go through it.
        for service in
            system::services().iter().filter(|service| !service.outside && service.name != "console")
        {
            let name = service.name;
            if service.database {
                self.route(name, "postgres", "DATABASE_URL", &about["databases"][name]).await;
            }
            for peer in service.calls() {
                self.route(name, peer, &system::internal_url_variable(peer), &about["internal"][peer]).await;
                if service.forwards_to.contains(&peer) {
                    self.route(name, peer, &system::url_variable(peer), &about["public"][peer]).await;
                }
            }
        }
        self.route("payments", "card-sandbox", "PYMUSIC_CARD_URL", &about["public"]["card-sandbox"]).await;
        join_all(self.settings.keys().map(|process| self.start_process(system, process))).await;
    }

    pub fn gateway(&self) -> Client {
        Client::new(&self.gateway)
    }

    /// `pymusic start NAME`, with each replica on the links that it had.
    pub async fn start(&self, system: &System, name: &str) {
        let processes = match [1, 2].map(|number| format!("{name}.{number}")) {
            replicas if self.settings.contains_key(&replicas[0]) => replicas.to_vec(),
            _ => vec![name.to_owned()],
        };
        join_all(processes.iter().map(|process| self.start_process(system, process))).await;
    }

    async fn start_process(&self, system: &System, process: &str) {
        let settings = self.settings.get(process).into_iter().flatten().map(String::as_str);
        system.pymusic(&Vec::from_iter(["start", process].into_iter().chain(settings))).await;
    }

    async fn route(&mut self, service: &str, to: &str, variable: &str, urls: &Value) {
        let process = format!("{service}.1");
        let linked = self.link(format!("{process} to {to}"), urls).await;
        self.settings.entry(process).or_default().push(format!("--set={variable}={linked}"));
    }

    /// Adds a link to the path `name` for each of `urls`, a string or a list. Returns the links' URLs, joined by commas.
    async fn link(&mut self, name: String, urls: &Value) -> String {
        let mut path =
            self.paths.pop_if(|last| last.name == name).unwrap_or(Path { name, links: Vec::new() });
        let mut linked = Vec::new();
        for url in urls.as_array().map_or(std::slice::from_ref(urls), Vec::as_slice) {
            let mut url = Url::parse(url.as_str().expect("a URL is text")).expect("a valid URL");
            let link = Link::to(url.socket_addrs(|| None).expect("an address")[0]).await;
            url.set_port(Some(link.address().port())).expect("a URL with a host");
            linked.push(url.as_str().trim_end_matches('/').to_owned());
            path.links.push(link);
        }
        self.paths.push(path);
        linked.join(",")
    }
}

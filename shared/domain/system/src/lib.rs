//! The one description of Py.Music's services. It is written in `deploy/system.toml`, and built in from there.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// It stands in front of the services, and has a file of its own: `deploy/gateway.toml`.
pub const GATEWAY: &str = "gateway";

/// One `[[service]]`. The file's opening comment explains each key.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    pub name: &'static str,
    pub about: &'static str,
    pub prefix: &'static str,
    pub database: bool,
    pub kafka: bool,
    pub audio: bool,
    pub outside: bool,
    calls: Vec<&'static str>,
    pub forwards_to: Vec<&'static str>,
    secrets: Vec<&'static str>,
    pub compose: BTreeMap<&'static str, &'static str>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "'de: 'static")]
struct File {
    service: Vec<Service>,
}

/// In the file's order, which gives each its ports. It panics if [`load`] fails.
pub fn services() -> &'static [Service] {
    static SERVICES: LazyLock<Vec<Service>> =
        LazyLock::new(|| load().unwrap_or_else(|error| panic!("{error:#}")));
    &SERVICES
}

/// Parses and checks the description.
pub fn load() -> Result<Vec<Service>> {
    parse(include_str!("../../../../deploy/system.toml")).context("deploy/system.toml is not valid")
}

fn parse(text: &'static str) -> Result<Vec<Service>> {
    let services = toml::from_str::<File>(text)?.service;
    let count = |name: &str| services.iter().filter(|service| service.name == name).count();
    for Service { name, calls, forwards_to, .. } in &services {
        ensure!(!name.is_empty(), "a service has no `name`");
        ensure!(count(name) == 1 && *name != GATEWAY, "the name `{name}` is taken");
        for other in calls.iter().filter(|_| *calls != ["*"]).chain(forwards_to) {
            ensure!(count(other) == 1, "{name} calls `{other}`, but there is no such service");
        }
    }
    Ok(services)
}

/// `None` for the gateway too.
pub fn find(name: &str) -> Option<&'static Service> {
    services().iter().find(|service| service.name == name)
}

/// For a name that is written in the code. It panics if there is no such service.
pub fn service(name: &str) -> &'static Service {
    find(name).unwrap_or_else(|| panic!("deploy/system.toml has no service `{name}`"))
}

/// The names of the gateway and of every service.
pub fn programs() -> impl Iterator<Item = &'static str> {
    [GATEWAY].into_iter().chain(services().iter().map(|service| service.name))
}

/// The variable that holds the addresses of a program's public listeners.
pub fn url_variable(program: &str) -> String {
    format!("PYMUSIC_{}_URL", program.to_uppercase().replace('-', "_"))
}

/// The variable that holds the addresses of a program's internal listeners.
pub fn internal_url_variable(program: &str) -> String {
    url_variable(&format!("{program}-internal"))
}

impl Service {
    /// The programs whose internal listeners it calls.
    pub fn calls(&self) -> Vec<&'static str> {
        if self.calls == ["*"] {
            programs().filter(|name| *name != self.name).collect()
        } else {
            self.calls.clone()
        }
    }

    /// The variables of all the secrets that it is given, except `DATABASE_URL`.
    pub fn secrets(&self) -> Vec<&'static str> {
        let gateway_token = (!self.outside).then_some("PYMUSIC_GATEWAY_TOKEN");
        gateway_token.into_iter().chain(["PYMUSIC_INTERNAL_TOKEN"]).chain(self.secrets.clone()).collect()
    }

    /// The path at which clients reach this service's own `path`, through the gateway.
    pub fn public_path(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }
}

#[test]
fn a_mistake_in_the_description_is_named() {
    for (text, cause) in [
        ("service = [{ about = 'Counts' }]", "no `name`"),
        ("service = [{ name = 'a' }, { name = 'a' }]", "`a` is taken"),
        ("service = [{ name = 'gateway' }]", "`gateway` is taken"),
        ("service = [{ name = 'a', calls = ['b'] }]", "calls `b`"),
        ("service = [{ name = 'a', forwards_to = ['b'] }]", "calls `b`"),
        ("service = [{ name = 'a', databse = true }]", "databse"),
    ] {
        let said = parse(text).unwrap_err().to_string();
        assert!(said.contains(cause), "{said}");
    }
}

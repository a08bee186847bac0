//! The console's clients for every other program.

use std::sync::Arc;
use std::time::Duration;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};
use rpc::Client;
use runtime::{Error, Result, Service};
use settings::Urls;

/// A frozen service must not hold up the page that shows it as down.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Services(Arc<[Client]>);

impl Services {
    pub fn new(service: &mut Service, addresses: Addresses) -> anyhow::Result<Self> {
        let clients = addresses.0.iter().map(|(name, urls)| service.client(name, urls, TIMEOUT));
        Ok(Self(clients.collect::<anyhow::Result<_>>()?))
    }

    pub fn all(&self) -> impl Iterator<Item = &Client> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Result<&Client> {
        self.all().find(|client| client.service() == name).ok_or(Error::NotFound("service"))
    }

    /// The services that publish or consume events.
    pub fn on_kafka(&self) -> impl Iterator<Item = &Client> {
        self.all().filter(|client| system::find(client.service()).is_some_and(|service| service.kafka))
    }
}

/// The internal listeners of each program. It has a setting for each, so it cannot derive them as other structs do.
pub struct Addresses(Vec<(&'static str, Urls)>);

impl Args for Addresses {
    fn augment_args(command: Command) -> Command {
        command.args(system::service("console").calls().into_iter().map(|name| {
            // A deployment with a real card provider has no sandbox.
            let is_optional = system::find(name).is_some_and(|service| service.outside);
            let setting = Arg::new(format!("{name}-urls")).env(system::internal_url_variable(name));
            setting.value_parser(value_parser!(Urls)).required(!is_optional)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Addresses {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |name| Some((name, matches.get_one::<Urls>(&format!("{name}-urls"))?.clone()));
        Ok(Self(system::service("console").calls().into_iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|addresses| *self = addresses)
    }
}

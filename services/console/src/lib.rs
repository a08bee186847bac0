//! Web pages, API documents and the operator's API. It has no database: it asks the services and Kafka.

mod admin;
mod answers;
mod documents;
mod flows;
mod pages;
mod services;
mod topics;

use std::time::Duration;

use contracts::CurrencySettings;
use contracts::operations::Flows;
use kafka_admin::KafkaSettings;
use rdkafka::ClientConfig;
use runtime::{ProcessSettings, Service};
use serde_json::Value;
use settings::Token;

use crate::answers::Answers;
use crate::services::{Addresses, Services};
use crate::topics::Reader;

/// How stale the metric `consumer_lag` can be.
const WATCH_PERIOD: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    process: ProcessSettings,
    #[arg(env = "PYMUSIC_GATEWAY_TOKEN")]
    gateway_token: Token,
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    amounts: CurrencySettings,
    #[command(flatten)]
    addresses: Addresses,
}

#[derive(Clone)]
struct App {
    services: Services,
    flows: Answers<Flows>,
    documents: Answers<Value>,
    kafka: ClientConfig,
    topics: Reader,
    demo: bool,
}

pub async fn run() -> anyhow::Result<()> {
    let settings: Settings = settings::from_env()?;
    let kafka = settings.kafka.client_config()?;
    let mut service = Service::bare("console", settings.process)?.behind_gateway(settings.gateway_token);
    let services = Services::new(&mut service, settings.addresses)?;
    let app = App {
        flows: Answers::new(&services, "/flows"),
        documents: Answers::new(&services, "/openapi.json"),
        topics: Reader::new(&kafka),
        demo: service.is_demo(),
        services,
        kafka,
    };

    service.every("measure-lag", WATCH_PERIOD, app.clone(), flows::watch);
    service.every("fetch-documents", WATCH_PERIOD, app.documents.clone(), Answers::fill_gaps);

    let routes = admin::routes().merge(documents::routes()).merge(pages::routes(&settings.amounts.currency));
    service.run(routes.with_state(app)).await
}

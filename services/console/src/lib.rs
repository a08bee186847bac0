//! Web pages, API documents and the operator's API. It has no database: it asks the services and Kafka.

mod admin;
mod documents;
mod flows;
mod pages;
mod services;
mod topics;

use rdkafka::ClientConfig;
use runtime::Service;

use crate::flows::Registry;
use crate::services::Services;
use crate::topics::Reader;

#[derive(Clone)]
struct App {
    services: Services,
    flows: Registry,
    kafka: ClientConfig,
    topics: Reader,
    demo: bool,
}

pub async fn run() -> anyhow::Result<()> {
    let mut service = Service::from_env("console")?;
    let kafka = service.kafka()?;
    let app = App {
        services: Services::from_env(&mut service)?,
        flows: Registry::default(),
        topics: Reader::new(&kafka),
        demo: service.is_demo(),
        kafka,
    };

    service.every(flows::WATCH_PERIOD, app.clone(), flows::watch);

    let routes = admin::routes().merge(documents::routes()).merge(pages::routes()?);
    service.run(routes.with_state(app)).await
}

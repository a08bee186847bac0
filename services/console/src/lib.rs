//! Web pages, API documents and the operator's API. It has no database: it asks the services and Kafka.

mod admin;
mod answers;
mod documents;
mod flows;
mod pages;
mod services;
mod topics;

use std::time::Duration;

use contracts::operations::Flows;
use rdkafka::ClientConfig;
use runtime::Service;
use serde_json::Value;

use crate::answers::Answers;
use crate::services::Services;
use crate::topics::Reader;

/// How stale the metric `consumer_lag` can be.
const WATCH_PERIOD: Duration = Duration::from_secs(10);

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
    let mut service = Service::from_env("console")?;
    let kafka = service.kafka()?;
    let services = Services::from_env(&mut service)?;
    let app = App {
        flows: Answers::new(&services, "/flows"),
        documents: Answers::new(&services, "/openapi.json"),
        topics: Reader::new(&kafka),
        demo: service.is_demo(),
        services,
        kafka,
    };

    service.every(WATCH_PERIOD, app.clone(), flows::watch);
    service.every(WATCH_PERIOD, app.documents.clone(), Answers::fill_gaps);

    let routes = admin::routes().merge(documents::routes()).merge(pages::routes()?);
    service.run(routes.with_state(app)).await
}

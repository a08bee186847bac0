//! Who publishes and who consumes each event, as the running services have registered it.

use std::collections::{BTreeMap, BTreeSet};

use contracts::operations::{Consumer, ConsumerLag, Flow, Flows};
use futures::future::join_all;
use runtime::Result;

use crate::App;
use crate::answers::ByService;

/// The whole map, or an error if some service has never answered.
pub async fn map(app: &App) -> Result<Vec<Flow>> {
    Ok(rows(&app.flows.all().await?))
}

/// The lag of every known consumer, from the offsets that Kafka holds.
pub async fn lags(app: &App) -> Vec<ConsumerLag> {
    let mut topics = BTreeMap::<Consumer, BTreeSet<String>>::new();
    for flow in rows(&app.flows.known().await) {
        for consumer in flow.consumers {
            topics.entry(consumer).or_default().insert(flow.topic.clone());
        }
    }
    let measure = async |(consumer, topics): (Consumer, BTreeSet<String>)| {
        let lag = inbox::lag(&app.kafka, &consumer.name, &Vec::from_iter(topics)).await.ok();
        let lag = lag.map(|topics| topics.iter().map(|topic| topic.events).sum());
        ConsumerLag { service: consumer.service, name: consumer.name, lag }
    };
    join_all(topics.into_iter().map(measure)).await
}

/// Keeps the `consumer_lag` metric current.
pub async fn watch(app: App) -> Result<()> {
    for ConsumerLag { name, lag, .. } in lags(&app).await {
        let gauge = metrics::gauge!("consumer_lag", "consumer" => name);
        gauge.set(lag.map_or(f64::NAN, |lag| lag as f64));
    }
    Ok(())
}

fn rows(registered: &ByService<Flows>) -> Vec<Flow> {
    let row = |contract: contracts::events::Contract| {
        let is_in = |types: &[String]| types.iter().any(|event_type| event_type == contract.event_type);
        let publishers = registered.iter().filter(|(_, flows)| is_in(&flows.publishes));
        let consumers = registered.iter().flat_map(|(service, flows)| {
            let names = flows.consumers.iter().filter(|(_, types)| is_in(types));
            names.map(|(name, _)| Consumer { service: service.to_string(), name: name.clone() })
        });
        Flow {
            event_type: contract.event_type.to_owned(),
            topic: contract.topic.to_owned(),
            publishers: publishers.map(|(service, _)| service.to_string()).collect(),
            consumers: consumers.collect(),
        }
    };
    contracts::events::catalogue().into_iter().map(row).collect()
}

//! Looking into the topics: the latest events, the flow map, and all that one request caused.

use axum::extract::State;
use chrono::{DateTime, TimeDelta, Utc};
use contracts::operations::{Flow, Handling, Trace, TracedEvent};
use futures::future::join_all;
use inbox::EventStatus;
use runtime::{Json, Path, Result};
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::topics::Start;
use crate::{App, flows};

const LATEST: usize = 30;
/// How far the gateway's clock may be ahead of a publisher's.
const CLOCK_SKEW: TimeDelta = TimeDelta::seconds(10);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(latest_events)).routes(routes!(flow_map)).routes(routes!(trace))
}

/// The latest events of all topics, as CloudEvents, newest first.
#[utoipa::path(get, path = "/admin/events", responses((status = 200, body = Vec<Object>)))]
async fn latest_events(State(app): State<App>) -> Result<Json<Vec<events::Envelope<Value>>>> {
    let found = app.topics.read(Start::Last(LATEST as i64), String::new()).await?;
    Ok(Json(found.events.into_iter().rev().take(LATEST).collect()))
}

/// Who publishes and who consumes each event.
#[utoipa::path(get, path = "/admin/flows", responses((status = 200, body = Vec<Flow>)))]
async fn flow_map(State(app): State<App>) -> Result<Json<Vec<Flow>>> {
    Ok(Json(flows::map(&app).await?))
}

/// The events that a request caused, and what each consumer has done with them.
#[utoipa::path(get, path = "/admin/trace/{request_id}", responses((status = 200, body = Trace)))]
async fn trace(State(app): State<App>, Path(request_id): Path<String>) -> Result<Json<Trace>> {
    let since = made_at(&request_id).map_or(DateTime::UNIX_EPOCH, |time| time - CLOCK_SKEW);
    let mut found =
        app.topics.read(Start::Since(since.max(DateTime::UNIX_EPOCH)), request_id.clone()).await?;
    found.events.retain(|event| event.correlationid.as_ref() == Some(&request_id));

    let ids: Vec<&str> = found.events.iter().map(|event| event.id.as_str()).collect();
    let ask = app.services.on_kafka().map(|service| async {
        (service.service(), service.post::<Vec<EventStatus>>("/inbox/outcomes", &ids).await.ok())
    });
    let (answers, flows) = (join_all(ask).await, flows::map(&app).await?);

    let traced = found.events.into_iter().map(|event| {
        let consumers =
            flows.iter().filter(|flow| flow.event_type == event.event_type).flat_map(|flow| &flow.consumers);
        let consumers = consumers.map(|consumer| {
            let answer = answers.iter().find(|(service, _)| *service == consumer.service);
            let state = match answer.and_then(|(_, outcomes)| outcomes.as_ref()) {
                Some(outcomes) => outcomes
                    .iter()
                    .find(|outcome| outcome.consumer == consumer.name && outcome.event_id == event.id)
                    .map_or("waiting".to_owned(), |outcome| outcome.state.clone()),
                None => "unknown".to_owned(),
            };
            Handling { service: consumer.service.clone(), consumer: consumer.name.clone(), state }
        });
        TracedEvent {
            consumers: consumers.collect(),
            id: event.id,
            event_type: event.event_type,
            source: event.source,
            time: event.time,
            causation_id: event.causationid,
            traceparent: event.traceparent,
            data: event.data,
        }
    });
    Ok(Json(Trace { events: traced.collect(), complete: found.complete }))
}

/// The gateway's request ids hold their time, which spares us reading the topics from their start.
fn made_at(request_id: &str) -> Option<DateTime<Utc>> {
    let (seconds, nanos) = Uuid::try_parse(request_id).ok()?.get_timestamp()?.to_unix();
    DateTime::from_timestamp(seconds.try_into().ok()?, nanos)
}

//! `/asyncapi.json`: the topics, their events, and who sends and receives each, in AsyncAPI 3.

use axum::extract::State;
use contracts::events::{Contract, catalogue};
use runtime::{Json, Result};
use serde_json::{Value, json};

use crate::{App, flows};

pub async fn document(State(app): State<App>) -> Result<Json<Value>> {
    let mut channels = json!({});
    for contract in catalogue() {
        channels[contract.topic]["address"] = json!(contract.topic);
        channels[contract.topic]["messages"][contract.event_type] = message(&contract);
    }

    let mut operations = json!({});
    for flow in flows::map(&app).await? {
        let senders = flow.publishers.iter().map(|service| (service.to_string(), "send"));
        let receivers = flow.consumers.iter().map(|consumer| (consumer.name.clone(), "receive"));
        for (who, action) in senders.chain(receivers) {
            let channel = format!("#/channels/{}", flow.topic);
            operations[format!("{who}.{action}.{}", flow.event_type)] = json!({
                "action": action,
                "tags": [{ "name": who }],
                "channel": { "$ref": channel },
                "messages": [{ "$ref": format!("{channel}/messages/{}", flow.event_type) }],
            });
        }
    }

    Ok(Json(json!({
        "asyncapi": "3.0.0",
        "info": { "title": "Py.Music events", "version": env!("CARGO_PKG_VERSION") },
        "defaultContentType": "application/cloudevents+json",
        "channels": channels,
        "operations": operations,
    })))
}

fn message(contract: &Contract) -> Value {
    let text = json!({ "type": "string" });
    json!({
        "name": contract.event_type,
        "summary": contract.schema.get("description"),
        "correlationId": { "location": "$message.payload#/correlationid" },
        "payload": {
            "type": "object",
            "required": ["specversion", "id", "source", "type", "data"],
            "properties": {
                "specversion": { "const": "1.0" },
                "type": { "const": contract.event_type },
                "time": { "type": "string", "format": "date-time" },
                "id": text, "source": text, "subject": text, "datacontenttype": text, "partitionkey": text,
                "correlationid": text, "causationid": text, "traceparent": text,
                "data": contract.schema,
            },
        },
    })
}

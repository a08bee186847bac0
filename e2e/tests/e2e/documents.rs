//! The API documents and the flow map, which are made from the running services.

use std::collections::BTreeSet;

use e2e::System;
use reqwest::Method;
use serde_json::{Value, json};
use uuid::Uuid;

/// Every `$ref` in a document must point at something in it.
fn assert_references_resolve(document: &Value, part: &Value) {
    if let Some(reference) = part["$ref"].as_str() {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference} points at nothing");
    }
    children(part).for_each(|child| assert_references_resolve(document, child));
}

/// Whether a schema, or one that it is made of, has an example.
fn has_example(document: &Value, part: &Value) -> bool {
    let part = part["$ref"].as_str().and_then(|reference| document.pointer(&reference[1..])).unwrap_or(part);
    !part["example"].is_null() || children(part).any(|child| has_example(document, child))
}

fn children(part: &Value) -> impl Iterator<Item = &Value> {
    let members = part.as_object().into_iter().flat_map(|object| object.values());
    members.chain(part.as_array().into_iter().flatten())
}

/// Each operation's method, its path with made-up ids, and its description.
pub fn operations(openapi: &Value) -> Vec<(Method, String, &Value)> {
    let mut all = Vec::new();
    for (path, operations) in openapi["paths"].as_object().unwrap() {
        let fill =
            |part: &str| if part.starts_with('{') { Uuid::new_v4().to_string() } else { part.to_owned() };
        let path = path.split('/').map(fill).collect::<Vec<_>>().join("/");
        for (method, operation) in operations.as_object().unwrap() {
            all.push((method.to_uppercase().parse().unwrap(), path.clone(), operation));
        }
    }
    all
}

#[tokio::test]
async fn every_documented_route_is_reachable_and_needs_a_token_exactly_when_it_says_so() {
    let system = System::shared().await;
    let anyone = system.anonymous();
    let openapi = anyone.get("/openapi.json").await.expect(200);
    assert_references_resolve(&openapi, &openapi);

    let operations = operations(&openapi);
    assert!(operations.len() > 60, "only {} operations", operations.len());
    for (method, path, operation) in operations {
        let reply = anyone.call(method.clone(), &path).await;
        let is_open = operation["security"].as_array().is_some_and(|ways| ways.contains(&json!({})));
        assert_eq!(reply.status != 401, is_open, "{method} {path}: {reply:?}");
        assert!(!reply.text().contains("no such route"), "{method} {path}");
        assert!(operation["summary"].is_string(), "{method} {path} has no summary");
    }
}

#[tokio::test]
async fn every_reply_is_described_and_every_json_request_has_an_example() {
    let system = System::shared().await;
    let openapi = system.anonymous().get("/openapi.json").await.expect(200);

    for (method, path, operation) in operations(&openapi) {
        for (status, reply) in operation["responses"].as_object().unwrap() {
            assert!(reply["description"].is_string(), "{method} {path} does not describe its {status}");
        }
        if let Some(body) = operation["requestBody"]["content"].get("application/json") {
            assert!(has_example(&openapi, body), "{method} {path} has no example");
        }
    }
    let audio = &openapi["paths"]["/podcasts-svc/episodes/{id}/audio"];
    assert!(audio["get"]["responses"]["206"].is_object() && audio["put"]["responses"]["206"].is_null());
}

#[tokio::test]
async fn every_event_has_a_sender_and_a_receiver_in_the_asyncapi_document() {
    let system = System::shared().await;
    let asyncapi = system.anonymous().get("/asyncapi.json").await.expect(200);
    assert_references_resolve(&asyncapi, &asyncapi);

    let operations = asyncapi["operations"].as_object().unwrap();
    for contract in contracts::events::catalogue() {
        let names = operations.iter().filter(|(name, _)| name.ends_with(contract.event_type));
        let actions: BTreeSet<_> =
            names.map(|(_, operation)| operation["action"].as_str().unwrap()).collect();
        assert_eq!(Vec::from_iter(actions), ["receive", "send"], "{}", contract.event_type);
    }
}

#[tokio::test]
async fn the_flow_map_in_the_docs_is_the_one_that_the_services_register() {
    let system = System::shared().await;
    let flows = system.admin().await.get("/admin/flows").await.expect(200);

    let mut table = "| Event | Topic | Published by | Consumed by |\n|---|---|---|---|\n".to_owned();
    for flow in flows.as_array().unwrap() {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let joined = |names: BTreeSet<String>| Vec::from_iter(names).join(", ");
        let publishers = joined(flow["publishers"].as_array().unwrap().iter().map(text).collect());
        let consumers =
            joined(flow["consumers"].as_array().unwrap().iter().map(|one| text(&one["service"])).collect());
        table += &format!(
            "| `{}` | `{}` | {publishers} | {consumers} |\n",
            text(&flow["type"]),
            text(&flow["topic"])
        );
    }
    let docs = include_str!("../../../docs/events.md");
    assert!(docs.contains(&format!("\n\n{table}\n")), "Put this table into docs/events.md:\n\n{table}");
}

#[tokio::test]
async fn swagger_ui_is_served_with_its_outside_validator_off() {
    let system = System::shared().await;
    let anyone = system.anonymous();
    assert_eq!(anyone.get("/docs").await.header("location"), "/docs/");
    assert!(anyone.get("/docs/").await.text().contains("swagger-ui"));
    assert!(anyone.get("/docs/swagger-initializer.js").await.text().contains(r#""validatorUrl": "none""#));
    anyone.get("/docs/nope").await.problem(404);
}

mod crashes {
    use e2e::eventually;

    use super::*;

    #[tokio::test]
    async fn the_api_document_stays_whole_while_a_service_is_down() {
        let system = System::exclusive().await;
        let anyone = system.anonymous();
        let document = || anyone.get("/openapi.json").once().into_future();
        let before = eventually(document, |reply| reply.status == 200).await.json();

        system.kill("notifications").await;
        assert!(eventually(document, |reply| reply.status == 200).await.json() == before);
        system.start("notifications").await;
        system.recovered().await;
    }
}

//! `/openapi.json`: each service's own document, under the addresses that the gateway gives it.

use anyhow::Context;
use axum::extract::State;
use axum::http::StatusCode;
use runtime::{Json, Result};
use serde_json::{Map, Value, json};

use crate::{App, admin};

const SCHEMAS: &str = "#/components/schemas/";
/// The replies that are files, and so honour `Range` and `If-None-Match`.
const FILE_TYPES: [&str; 3] = ["audio/*", "image/*", "application/rss+xml"];

pub async fn document(State(app): State<App>) -> Result<Json<Value>> {
    let mut known = app.documents.all().await?;
    // In the services' own order, which Swagger UI follows.
    let mut parts: Vec<_> =
        app.services.on_kafka().filter_map(|client| known.remove_entry(client.service())).collect();
    parts.push(("admin", json!(admin::routes().into_openapi())));

    let (mut paths, mut schemas) = (Map::new(), Map::from_iter([("Problem".to_owned(), problem_schema())]));
    for (service, part) in parts {
        // Two services may each have a type called `Track`.
        let part = part.to_string().replace(SCHEMAS, &format!("{SCHEMAS}{service}."));
        let mut part: Value =
            serde_json::from_str(&part).context("renaming the schemas broke the document")?;
        let own_schemas = entries(part["components"]["schemas"].take());
        schemas.extend(own_schemas.map(|(name, schema)| (format!("{service}.{name}"), schema)));

        let prefix = system::find(service).map_or("", |service| service.prefix);
        for (path, operations) in entries(part["paths"].take()) {
            let operations =
                entries(operations).map(|(method, operation)| (method, complete(service, operation)));
            paths.insert(format!("{prefix}{path}"), operations.collect());
        }
    }

    Ok(Json(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Py.Music",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Call `/auth/register` and `/auth/login`, then give the access token to *Authorize*. \
                            Money is an integer in minor units. \
                            `/shows`, `/episodes` and `/artists` are old addresses that give the same replies.",
        },
        "servers": [{ "url": "/" }],
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" } },
        },
    })))
}

/// Adds what is the same for every route, so that no handler has to repeat it.
fn complete(service: &str, mut operation: Value) -> Value {
    operation["tags"] = json!([service]);
    operation["operationId"] =
        json!(format!("{service}_{}", operation["operationId"].as_str().unwrap_or_default()));
    operation["responses"] = entries(operation["responses"].take()).map(described).collect();
    let content = operation["responses"].pointer("/200/content").cloned().unwrap_or_default();
    if FILE_TYPES.iter().any(|file_type| content.get(file_type).is_some()) {
        operation["responses"]["206"] =
            json!({ "description": "The part that `Range` asks for.", "content": content });
        operation["responses"]["304"] =
            json!({ "description": "The file has the `ETag` in `If-None-Match`." });
    }
    operation["responses"]["4XX"] = problem(
        "Bad input (400, 413, 415, 422), no valid token (401), someone else's (403), absent or private (404), \
         a conflict (409), or over a rate limit (429, with `Retry-After`).",
    );
    operation["responses"]["5XX"] = problem(
        "A service failed (502), is unavailable (503, with `Retry-After`), or did not answer in time (504).",
    );
    operation
}

/// OpenAPI demands a description of each reply. Where a handler gives none, the status's name says enough.
fn described((status, mut reply): (String, Value)) -> (String, Value) {
    let code: StatusCode = status.parse().unwrap_or_default();
    let description = reply["description"].as_str().or(code.canonical_reason()).unwrap_or_default();
    if code.is_client_error() {
        return (status, problem(description));
    }
    reply["description"] = json!(description);
    (status, reply)
}

fn problem(description: &str) -> Value {
    let schema = json!({ "$ref": format!("{SCHEMAS}Problem") });
    json!({ "description": description, "content": { "application/problem+json": { "schema": schema } } })
}

fn problem_schema() -> Value {
    let text = json!({ "type": "string" });
    json!({
        "description": "An error, as RFC 9457 describes it. `detail` names the cause.",
        "type": "object",
        "required": ["title", "status", "detail"],
        "properties": { "type": text, "title": text, "status": { "type": "integer" }, "detail": text },
        "examples": [{ "type": "about:blank", "title": "Not Found", "status": 404, "detail": "There is no such show." }],
    })
}

fn entries(object: Value) -> impl Iterator<Item = (String, Value)> {
    if let Value::Object(entries) = object { entries } else { Map::new() }.into_iter()
}

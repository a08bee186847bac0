//! Compares each event's JSON Schema with the one that is recorded in `schemas/`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use contracts::events::{catalogue, schema_of};
use schemars::JsonSchema;
use serde_json::{Value, json};

const RECORD: &str = "RECORD_SCHEMAS=1 cargo test --workspace --test contracts";

fn recorded(event_type: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas").join(format!("{event_type}.json"))
}

#[test]
fn no_event_has_changed_in_a_way_that_breaks_its_readers() {
    for contract in catalogue() {
        let (event_type, now) = (contract.event_type, contract.schema.to_value());
        let before: Option<Value> =
            fs::read(recorded(event_type)).ok().map(|file| serde_json::from_slice(&file).unwrap());
        if let Some(harm) = before.as_ref().and_then(|before| harm(before, &now)) {
            panic!(
                "{event_type} has changed incompatibly: {harm}.\n\
                 Put the type back, and add a new one with the next version. See \"Changing an event\" in docs/events.md."
            );
        }
        if before.as_ref() != Some(&now) {
            assert!(
                env::var_os("RECORD_SCHEMAS").is_some(),
                "{event_type} is new or has grown. Record it with:\n{RECORD}"
            );
            fs::write(recorded(event_type), format!("{now:#}\n")).unwrap();
        }
    }
}

#[test]
fn no_recorded_version_has_lost_its_type() {
    let known: Vec<_> = catalogue().iter().map(|contract| recorded(contract.event_type)).collect();
    for file in fs::read_dir(recorded("any").parent().unwrap()).unwrap() {
        let path = file.unwrap().path();
        assert!(
            known.contains(&path),
            "Topics may still hold {path:?}. Keep its type until they cannot, then delete both."
        );
    }
}

/// Why old and new code could not read each other's events. Only a new optional field is harmless.
fn harm(before: &Value, now: &Value) -> Option<String> {
    let is_required = |schema: &Value, name: &str| {
        schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)))
    };
    let names = [before, now].into_iter().flat_map(|schema| schema["properties"].as_object().unwrap().keys());
    names.into_iter().find_map(|name| {
        let (old, new) = (&before["properties"][name], &now["properties"][name]);
        let change = if new.is_null() {
            "is gone"
        } else if is_required(now, name) && !is_required(before, name) {
            "is required, but old events may lack it"
        } else if is_required(before, name) && !is_required(now, name) {
            "is optional, but old readers need it"
        } else if !old.is_null() && shape(old) != shape(new) {
            "has another type or other values"
        } else {
            return None;
        };
        Some(format!("`{name}` {change}"))
    })
}

/// A schema without its prose.
fn shape(schema: &Value) -> Value {
    match schema {
        Value::Object(keywords) => {
            let meaningful =
                keywords.iter().filter(|(keyword, value)| *keyword != "description" || !value.is_string());
            meaningful.map(|(keyword, value)| (keyword.clone(), shape(value))).collect()
        }
        Value::Array(items) => items.iter().map(shape).collect(),
        plain => plain.clone(),
    }
}

#[test]
fn only_a_new_optional_field_counts_as_harmless() {
    macro_rules! schema {
        ($($fields:tt)*) => {{
            #[derive(JsonSchema)]
            #[expect(dead_code, reason = "only its schema is used")]
            struct Sample { $($fields)* }
            schema_of::<Sample>().to_value()
        }};
    }
    let before = schema!(id: String, price: i64);

    assert_eq!(
        harm(&before, &schema!(id: String, #[doc = "In kopecks."] price: i64, note: Option<String>)),
        None
    );
    for (now, field) in [
        (schema!(id: String), "`price`"),
        (schema!(id: String, cost: i64), "`price`"),
        (schema!(id: String, price: String), "`price`"),
        (schema!(id: String, price: Option<i64>), "`price`"),
        (schema!(id: String, price: i64, note: String), "`note`"),
    ] {
        assert!(harm(&before, &now).unwrap().starts_with(field), "{now}");
    }
}

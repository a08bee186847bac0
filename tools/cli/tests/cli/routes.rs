//! The gateway's routes, against the description of the system and the timeouts behind them.

use std::time::Duration;

use api::InnerTimeout;
use toml::Value;

fn gateway() -> Value {
    toml::from_str(include_str!("../../../../deploy/gateway.toml")).unwrap()
}

fn routes() -> Vec<Value> {
    gateway()["route"].as_array().unwrap().clone()
}

#[test]
fn each_upstream_is_a_service_at_its_address_in_compose() {
    for (name, urls) in gateway()["upstreams"].as_table().unwrap() {
        assert!(!system::service(name).outside, "no route may lead to {name}");
        assert_eq!(*urls, Value::from(vec![format!("http://{name}:8080")]));
    }
    for route in routes() {
        let name = route["upstream"].as_str().unwrap();
        assert!(
            gateway()["upstreams"].get(name).is_some(),
            "deploy/gateway.toml has no `{name}` in [upstreams]"
        );
    }
}

#[test]
fn each_prefix_leads_to_its_service() {
    let behind_the_strangler = &system::service("strangler").forwards_to;
    for service in system::services().iter().filter(|service| !service.prefix.is_empty()) {
        let is_under_it = |route: &Value| route["prefix"].as_str().unwrap().starts_with(service.prefix);
        let own: Vec<_> = routes().into_iter().filter(is_under_it).collect();
        assert!(!own.is_empty(), "deploy/gateway.toml has no route for {}", service.prefix);

        // The strangler needs the prefix, and strips it itself.
        let is_direct = !behind_the_strangler.contains(&service.name);
        for route in own {
            assert_eq!(route["upstream"].as_str(), Some(if is_direct { service.name } else { "strangler" }));
            assert_eq!(
                route.get("strip_prefix").is_some_and(|strips| *strips == true.into()),
                is_direct,
                "{route}"
            );
        }
    }
}

/// Whoever gives up first decides whose breaker counts the failure, and whether the client learns its cause.
#[test]
fn on_every_route_the_inner_timeouts_are_shorter_than_the_outer_ones() {
    let by_default = InnerTimeout::of(&Default::default());
    for route in routes() {
        let millis = route.get("timeout_ms").map(|millis| millis.as_integer().unwrap().unsigned_abs());
        let at_the_gateway = millis.map(Duration::from_millis);
        let InnerTimeout(at_the_strangler) = at_the_gateway.map_or(by_default, InnerTimeout::within);
        let in_the_service = runtime::LOCK_TIMEOUT.max(runtime::ACQUIRE_TIMEOUT);

        assert!(at_the_gateway.is_none_or(|outer| at_the_strangler < outer), "{route}");
        assert!(in_the_service < at_the_strangler, "{route}");
    }
}

//! Each service's settings struct, against the manual, the description of the system, and Compose.

use std::collections::BTreeSet;
use std::process::Command;

use settings::{Variable, variables};
use system::{Service, internal_url_variable, programs, services, url_variable};

fn variables_of(service: &Service) -> Vec<Variable> {
    match service.name {
        // Begin generated services
        "strangler" => variables::<strangler::Settings>(),
        "monolith" => variables::<monolith::Settings>(),
        "podcasts" => variables::<podcasts::Settings>(),
        "musician" => variables::<musician::Settings>(),
        "payments" => variables::<payments::Settings>(),
        "notifications" => variables::<notifications::Settings>(),
        "console" => variables::<console::Settings>(),
        "card-sandbox" => variables::<card_sandbox::Settings>(),
        // End generated services
        name => panic!("`{name}` is new: run ./dev generate"),
    }
}

fn reads(service: &Service, name: &str) -> bool {
    variables_of(service).iter().any(|variable| variable.name == name)
}

fn is_address(name: &str) -> bool {
    programs().any(|program| name == url_variable(program) || name == internal_url_variable(program))
}

/// The first table of the manual's page, as (variable, for whom, default).
fn documented() -> Vec<(&'static str, &'static str, &'static str)> {
    let lines =
        include_str!("../../../../docs/settings.md").lines().skip_while(|line| !line.starts_with("| `"));
    let mut rows = Vec::new();
    for line in lines.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        rows.extend(cells[1].split(", ").map(|name| (name.trim_matches('`'), cells[2], cells[3])));
    }
    rows
}

/// `for_whom` is a list of services, `all`, or `all but` and a list.
fn covers(for_whom: &str, service: &Service) -> bool {
    let is_listed = for_whom.split([' ', ',']).any(|word| word == service.name);
    is_listed != for_whom.starts_with("all")
}

#[test]
fn the_manual_lists_each_setting_with_its_services_and_its_default() {
    for service in services() {
        let rows: Vec<_> = documented().into_iter().filter(|row| covers(row.1, service)).collect();
        let read: Vec<_> =
            variables_of(service).into_iter().filter(|variable| !is_address(&variable.name)).collect();
        assert_eq!(
            BTreeSet::from_iter(rows.iter().map(|row| row.0)),
            BTreeSet::from_iter(read.iter().map(|variable| variable.name.as_str())),
            "docs/settings.md, on the left, is wrong about {}",
            service.name
        );

        for Variable { name, is_required, default } in read {
            let stated = rows.iter().find(|row| row.0 == name).unwrap().2;
            assert_eq!(stated.is_empty(), is_required, "only a required setting has no default: {name}");
            let literal = stated.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
            assert_eq!(literal, default.as_deref(), "the default of {name}");
        }
    }
}

#[test]
fn each_service_reads_just_what_the_description_gives_it() {
    for service in services() {
        let name = service.name;
        let agrees = |variable: &str, key: &str, is_given: bool| {
            let verb = if is_given { "does not read" } else { "reads" };
            assert!(
                reads(service, variable) == is_given,
                "{name} {verb} {variable}: fix its `{key}` in deploy/system.toml"
            );
        };
        agrees("DATABASE_URL", "database", service.database);
        agrees("PYMUSIC_KAFKA", "kafka", service.kafka);
        agrees("PYMUSIC_AUDIO_URL", "audio", service.audio);
        for other in programs() {
            agrees(&internal_url_variable(other), "calls", service.calls().contains(&other));
            agrees(&url_variable(other), "forwards_to", service.forwards_to.contains(&other));
        }
        for secret in services().iter().flat_map(Service::secrets) {
            agrees(secret, "secrets", service.secrets().contains(&secret));
        }
        for variable in service.compose.keys() {
            assert!(reads(service, variable), "{name} does not read {variable}");
        }
    }
}

#[test]
fn compose_gives_each_service_every_setting_that_it_requires() {
    let compose = include_str!("../../../../docker-compose.yml");
    let block = |start: &str| compose.split(start).nth(1).unwrap().split("\n\n").next().unwrap();
    let image = include_str!("../../../../Dockerfile");
    for service in services() {
        let given = block("\nx-settings:").to_owned() + block(&format!("\n  {}:\n", service.name));
        for Variable { name, .. } in variables_of(service).iter().filter(|variable| variable.is_required) {
            let is_given =
                [format!(" {name}: "), format!(" {name}_FILE: ")].iter().any(|line| given.contains(line));
            assert!(is_given || image.contains(&format!(" {name}=")), "{} gets no {name}", service.name);
        }
    }
}

#[test]
fn a_service_with_no_settings_names_all_that_it_requires_and_does_nothing_else() {
    for service in services() {
        let mut serve = Command::new(env!("CARGO_BIN_EXE_pymusic"));
        let output = serve.args(["serve", service.name]).env_clear().output().unwrap();

        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!output.status.success() && said.lines().count() == 1, "{said}");
        for variable in variables_of(service) {
            let is_named = said.contains(&format!(" {} is not set", variable.name));
            assert_eq!(is_named, variable.is_required, "{}: {said}", variable.name);
        }
    }
}

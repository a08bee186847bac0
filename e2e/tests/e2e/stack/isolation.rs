//! Services share neither data nor code.

use std::fs;
use std::path::{Path, PathBuf};

use e2e::System;
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection};

use crate::root;

/// A crate may use its own layer, and those before it.
const LAYERS: [&str; 3] = ["shared/patterns", "shared/platform", "shared/domain"];
const INSUFFICIENT_PRIVILEGE: &str = "42501";

#[tokio::test]
async fn no_service_can_open_the_database_of_another() {
    let system = System::shared().await;
    let urls = system.about["databases"].as_object().unwrap().values();
    let roles: Vec<PgConnectOptions> = urls.map(|url| url.as_str().unwrap().parse().unwrap()).collect();
    assert!(roles.len() >= 7);

    for role in &roles {
        for database in roles.iter().filter_map(PgConnectOptions::get_database).chain(["postgres"]) {
            let opened = PgConnection::connect_with(&role.clone().database(database)).await;
            let refusal =
                opened.err().map(|error| error.as_database_error().unwrap().code().unwrap().into_owned());
            let expected = (role.get_database() != Some(database)).then_some(INSUFFICIENT_PRIVILEGE);
            assert_eq!(refusal.as_deref(), expected, "{} opening {database}", role.get_username());
        }
    }
}

#[test]
fn services_share_only_shared_crates() {
    for folder in entries("services").into_iter().chain([root().join("gateway")]) {
        for used in own_dependencies(&folder) {
            assert!(used.starts_with("shared/"), "{} depends on {used}", folder.display());
        }
    }
}

#[test]
fn a_shared_crate_depends_only_on_its_own_layer_and_those_below() {
    assert_eq!(entries("shared").len(), LAYERS.len(), "shared/ holds the layers and nothing else");
    for (level, layer) in LAYERS.iter().enumerate() {
        for folder in entries(layer) {
            for used in own_dependencies(&folder) {
                let is_allowed = LAYERS[..=level].iter().any(|allowed| used.starts_with(allowed));
                assert!(is_allowed, "{} depends on {used}", folder.display());
            }
        }
    }
}

#[test]
fn every_folder_of_services_is_in_the_description() {
    let mut described: Vec<_> =
        system::services().iter().map(|it| root().join("services").join(it.name)).collect();
    let mut folders = entries("services");
    described.sort();
    folders.sort();
    assert_eq!(folders, described);
}

#[test]
fn a_pattern_crate_knows_nothing_of_pymusic() {
    let mut paths: Vec<_> = entries(LAYERS[0]).iter().map(|pattern| pattern.join("src")).collect();
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(entries(&path));
        } else {
            assert!(!fs::read_to_string(&path).unwrap().contains("pymusic"), "in {}", path.display());
        }
    }
}

#[test]
fn the_dependency_rules_see_real_dependencies() {
    assert!(own_dependencies(&root().join("tools/cli")).contains(&"services/podcasts".to_owned()));
}

/// The folders of the workspace's crates that this one is built with.
fn own_dependencies(folder: &Path) -> Vec<String> {
    let manifest = |folder: &Path| {
        fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse::<toml::Table>().unwrap()
    };
    let workspace = manifest(root());
    let path_of = |(name, declared): (&String, &toml::Value)| {
        let declared = workspace["workspace"]["dependencies"].get(name).unwrap_or(declared);
        Some(declared.get("path")?.as_str()?.to_owned())
    };
    manifest(folder)["dependencies"].as_table().unwrap().iter().filter_map(path_of).collect()
}

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

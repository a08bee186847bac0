//! `./dev generate`: writes the parts of other files that are made from `deploy/system.toml`.
//!
//! Such a part lies between a comment that says `Begin generated NAME` and one that says `End generated NAME`.

mod compose;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use system::Service;

/// A file, the name of a part in it, and what that part should hold.
fn parts() -> Vec<(&'static str, &'static str, String)> {
    vec![
        ("docker-compose.yml", "dependencies", for_each_service(compose::dependency)),
        ("docker-compose.yml", "containers", for_each_service(compose::container)),
        ("docker-compose.yml", "mounts", for_each_service(compose::secrets_mount)),
        ("docker-compose.yml", "volumes", for_each_service(compose::volumes)),
        ("deploy/observe/prometheus.yml", "targets", for_each_service(prometheus_target)),
        ("docs/architecture.md", "services", services_table()),
        ("tools/cli/src/serve.rs", "services", for_each_service(serve_arm)),
        ("tools/cli/tests/cli/settings.rs", "services", for_each_service(settings_entry)),
    ]
}

fn main() -> Result<()> {
    for Service { name, .. } in system::load()? {
        ensure!(
            path_of("services").join(name).is_dir(),
            "deploy/system.toml has `{name}`, but services/ has not"
        );
    }
    for (file, part, text) in parts() {
        if let Some(updated) = update(file, part, &text)? {
            fs::write(path_of(file), updated)?;
            println!("{file}: wrote the {part}");
        }
    }
    Ok(())
}

/// The whole file with `text` as its `part`, or `None` if it holds that already.
fn update(file: &str, part: &str, text: &str) -> Result<Option<String>> {
    let old = fs::read_to_string(path_of(file))?;
    let lines: Vec<_> = old.split_inclusive('\n').collect();
    let line_with = |mark: &str| {
        let mark = format!("{mark} generated {part}");
        let found = lines.iter().position(|line| line.contains(&mark));
        found.with_context(|| format!("{file} has lost its comment `{mark}`"))
    };
    let new = lines[..=line_with("Begin")?].concat() + text + &lines[line_with("End")?..].concat();
    Ok((new != old).then_some(new))
}

fn path_of(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file)
}

fn for_each_service(text: fn(&Service) -> String) -> String {
    system::services().iter().map(text).collect()
}

fn prometheus_target(service: &Service) -> String {
    format!("          - {}:9000\n", service.name)
}

fn services_table() -> String {
    let row = |service: &Service| {
        let database = if service.database { "yes" } else { "" };
        format!(
            "| {} | {} | {database} | {} |\n",
            service.name,
            service.about.replace('|', "\\|"),
            service.calls().join(", ")
        )
    };
    format!("| Service | Owns | Database | Calls |\n|---|---|---|---|\n{}", for_each_service(row))
}

fn serve_arm(service: &Service) -> String {
    format!("        {:?} => block_on({}::run()),\n", service.name, crate_name(service))
}

fn settings_entry(service: &Service) -> String {
    format!("        {:?} => variables::<{}::Settings>(),\n", service.name, crate_name(service))
}

fn crate_name(service: &Service) -> String {
    service.name.replace('-', "_")
}

#[test]
fn all_that_is_made_from_the_description_is_up_to_date() {
    for (file, part, text) in parts() {
        let is_stale = update(file, part, &text).unwrap().is_some();
        assert!(!is_stale, "in {file}, the {part} do not match deploy/system.toml: run ./dev generate");
    }
}

//! The docs are held to the code: their links lead somewhere, and the README's walk-through works.

use std::fs;
use std::path::{Path, PathBuf};

use crate::root;

/// The project's files whose names end like this.
fn files(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| match path.file_name().unwrap().to_str().unwrap() {
        name if name == "target" || name.starts_with('.') => vec![],
        _ if path.is_dir() => files(&path, ending),
        name if name.ends_with(ending) => vec![path],
        _ => vec![],
    };
    paths.flat_map(within).collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let anchor_of = |heading: &str| {
        let plain = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        plain.replace(|char: char| !char.is_alphanumeric() && char != '-' && char != '_', "")
    };
    fs::read_to_string(page).unwrap().lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let mut broken = Vec::new();
    for page in files(root(), ".md") {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !has_heading(&target, anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_file_and_test_that_is_named_exists() {
    let code: String = files(root(), ".rs").iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let mut missing = Vec::new();
    for page in files(root(), ".md") {
        let text = fs::read_to_string(&page).unwrap();
        for name in text.lines().flat_map(|line| line.split('`').skip(1).step_by(2)) {
            let is_test = name.matches('_').count() >= 4
                && name.chars().all(|char| char.is_ascii_lowercase() || char == '_');
            let is_file = name.ends_with(".rs")
                && name.split_once('/').is_some_and(|(top, _)| root().join(top).is_dir());
            if is_test && !code.contains(name) || is_file && !root().join(name).exists() {
                missing.push(format!("{}: {name}", page.display()));
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn the_lines_that_the_guide_to_adding_a_service_points_at_exist() {
    let guide = fs::read_to_string(root().join("docs/add-a-service.md")).unwrap();
    let parts: Vec<_> = guide.split("```diff\n").collect();
    assert!(parts.len() > 1);
    for (before, edit) in parts.iter().zip(&parts[1..]) {
        let path = before.rsplit("**").nth(1).unwrap();
        let text = fs::read_to_string(root().join(path)).unwrap();
        for kept in edit.lines().take_while(|line| *line != "```").filter_map(|line| line.strip_prefix(' ')) {
            assert!(text.lines().any(|line| line == kept), "{path} has no line `{kept}`");
        }
    }
}

#[tokio::test]
async fn the_walk_through_in_the_readme_works_as_written() {
    let system = e2e::System::exclusive().await;
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    let blocks = readme.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let script = blocks.collect::<String>().replace("http://127.0.0.1:8080", system.gateway());

    let run = tokio::process::Command::new("sh").args(["-e", "-c", &script]).kill_on_drop(true).output();
    let output = tokio::time::timeout(std::time::Duration::from_secs(120), run).await.unwrap().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    assert!(printed.lines().last().unwrap().contains("Pilot"), "{printed}");
}

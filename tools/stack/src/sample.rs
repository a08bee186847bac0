//! A few artists, releases and shows, made through the API so that the first call returns something.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Secrets, Stack};
use operator::{Client, Refusal, SignIn};

const OWNER: &str = "label@pymusic.test";
/// For events to reach the catalogue, and in phase `legacy` for an artist to reach the service.
const TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(300);
/// The length of a sample episode. Each track names its own.
const EPISODE_SECONDS: u16 = 12;

/// Does nothing once it has succeeded. A stack works without samples, so a failure is only reported.
pub async fn load_once(stack: &Stack, secrets: &Secrets) {
    let marker = stack.dir.join("sample-loaded");
    if marker.exists() {
        return;
    }
    eprintln!("Adding sample data");
    if let Err(error) = load(stack, secrets).await.and_then(|()| Ok(fs::write(marker, "")?)) {
        eprintln!("The sample data is not complete, and the next start will try again: {error:#}");
    }
}

async fn load(stack: &Stack, secrets: &Secrets) -> Result<()> {
    let owner = SignIn { email: OWNER.into(), password: secrets.generated("sample-owner")? };
    let client = retry(|| sign_up(&stack.gateway, &owner)).await?;
    retry(|| add_what_is_missing(&client)).await
}

async fn sign_up(gateway: &str, owner: &SignIn) -> Result<Client> {
    let visitor = Client::visitor(gateway)?;
    let account = json!({ "email": owner.email, "password": owner.password, "name": "Sample Records" });
    match visitor.post::<Value>("/auth/register", &account).await {
        Err(error) if Refusal::status_of(&error) != Some(StatusCode::CONFLICT) => Err(error),
        _ => visitor.sign_in(owner).await,
    }
}

async fn add_what_is_missing(client: &Client) -> Result<()> {
    let mut sample: Value = serde_json::from_str(include_str!("sample.json"))?;
    for mut artist in take_list(&mut sample, "artists") {
        let releases = take_list(&mut artist, "releases");
        let id = find_or_add(client, "/musician-svc/artists", "/musician-svc/artists", &artist).await?;
        for release in releases {
            let add_at = format!("/musician-svc/artists/{id}/releases");
            let id = find_or_add(client, "/musician-svc/releases", &add_at, &release).await?;
            let mut release = client.get(&format!("/musician-svc/releases/{id}")).await?;
            for track in take_list(&mut release, "tracks") {
                let id = track["id"].as_str().context("a track has no id")?;
                add_audio(client, &format!("/musician-svc/tracks/{id}"), &track).await?;
            }
        }
    }
    for mut show in take_list(&mut sample, "shows") {
        let episodes = take_list(&mut show, "episodes");
        let id = find_or_add(client, "/podcasts-svc/shows", "/podcasts-svc/shows", &show).await?;
        let path = format!("/podcasts-svc/shows/{id}/episodes");
        for episode in episodes {
            let id = find_or_add(client, &path, &path, &episode).await?;
            add_audio(client, &format!("/podcasts-svc/episodes/{id}"), &episode).await?;
        }
    }
    let catalogue: Value = client.get("/tracks?limit=1").await?;
    ensure!(catalogue["items"][0].is_object(), "no release has reached the catalogue");
    Ok(())
}

/// The id of the thing with this name or title. Looking first is what makes a second attempt safe.
async fn find_or_add(client: &Client, list_at: &str, add_at: &str, thing: &Value) -> Result<String> {
    let label = if thing.get("name").is_some() { "name" } else { "title" };
    let mut page: Value = client.get(&format!("{list_at}?limit=200")).await?;
    let found = match take_list(&mut page, "items").into_iter().find(|item| item[label] == thing[label]) {
        Some(found) => found,
        None => client.post(add_at, thing).await?,
    };
    found["id"].as_str().map(String::from).with_context(|| format!("{add_at} gave no id"))
}

/// Gives a track or an episode a short tune, so that its play button works.
async fn add_audio(client: &Client, path: &str, thing: &Value) -> Result<()> {
    let seconds = thing["duration_seconds"].as_u64().map_or(Ok(EPISODE_SECONDS), u16::try_from)?;
    let tune = media::melody(&thing["title"].to_string(), seconds);
    match client.send::<Value>(client.request(Method::PUT, &format!("{path}/audio")).body(tune)).await {
        // A conflict means that the monolith still owns the episodes, and it knows nothing of audio.
        Err(error) if Refusal::status_of(&error) != Some(StatusCode::CONFLICT) => Err(error),
        _ => Ok(()),
    }
}

fn take_list(object: &mut Value, field: &str) -> Vec<Value> {
    match object.as_object_mut().and_then(|object| object.remove(field)) {
        Some(Value::Array(list)) => list,
        _ => Vec::new(),
    }
}

async fn retry<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < TIMEOUT => tokio::time::sleep(PAUSE).await,
            outcome => return outcome,
        }
    }
}

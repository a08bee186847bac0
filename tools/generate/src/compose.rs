//! Each service's lines in `docker-compose.yml`. Every container listens on the same two ports.

use system::{Service, internal_url_variable, url_variable};

/// The gateway starts once every service is healthy.
pub fn dependency(service: &Service) -> String {
    format!("      {}: {{ condition: service_healthy }}\n", service.name)
}

pub fn container(service: &Service) -> String {
    let name = service.name;
    let environment: String = environment(service)
        .iter()
        .map(|(variable, value)| format!("      {variable}: {value}").trim_end().to_owned() + "\n")
        .collect();
    let audio = if service.audio { format!(r#", "{name}-audio:/audio""#) } else { String::new() };
    format!(
        r#"  {name}:
    <<: *service
    command: [{name}]
    environment:
      <<: *settings
{environment}    volumes: ["secrets-{name}:/run/secrets:ro"{audio}]

"#
    )
}

/// The step `secrets` mounts every service's volume, to fill it.
pub fn secrets_mount(service: &Service) -> String {
    format!("      - secrets-{0}:/secrets/{0}\n", service.name)
}

pub fn volumes(service: &Service) -> String {
    let audio = if service.audio { format!("  {}-audio:\n", service.name) } else { String::new() };
    format!("  secrets-{}:\n{audio}", service.name)
}

fn environment(service: &Service) -> Vec<(String, String)> {
    let secrets = service.secrets().into_iter().chain(service.database.then_some("DATABASE_URL"));
    let files = secrets.map(|secret| (format!("{secret}_FILE"), format!("/run/secrets/{secret}")));
    let public = service.forwards_to.iter().map(|to| (url_variable(to), format!("http://{to}:8080")));
    let internal =
        service.calls().into_iter().map(|to| (internal_url_variable(to), format!("http://{to}:9000")));
    let audio = service.audio.then_some((&"PYMUSIC_AUDIO_URL", &"file:///audio"));
    let more =
        audio.into_iter().chain(&service.compose).map(|(name, value)| (name.to_string(), value.to_string()));
    files.chain(public).chain(internal).chain(more).collect()
}

//! Reads a program's settings from environment variables into one typed struct, before the program does anything.
//!
//! The struct derives [`clap::Args`], and each field names its variable: `#[arg(env = "PYMUSIC_LISTEN")]`. A field is
//! required unless it is an `Option` or has a default. `NAME_FILE` wins over `NAME`, and an empty value counts as none.

mod token;
mod urls;

use std::collections::BTreeMap;
use std::error::Error as _;
use std::fmt::Display;
use std::str::FromStr;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use clap::error::ContextKind;
use clap::{Arg, ArgAction, Args, Command};
pub use token::Token;
pub use urls::{HttpUrl, PublicUrl, Urls};

/// Names every variable that is missing, or else the first that is not valid.
pub fn from_env<S: Args>() -> Result<S> {
    parse(&environment())
}

/// One variable by itself, for a tool that passes settings on.
pub fn optional<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    let parse = |text: String| text.parse().map_err(|error| anyhow!("{name} is not valid: {error}"));
    read(&environment(), name)?.map(parse).transpose()
}

/// A variable that a settings struct reads.
#[derive(Debug)]
pub struct Variable {
    /// A name that ends in `*` stands for all that start like it. Its field is a `Vec`, filled with `NAME=value`.
    pub name: String,
    pub is_required: bool,
    pub default: Option<String>,
}

/// The variables of `S`. The tests hold the manual and Compose to this list.
pub fn variables<S: Args>() -> Vec<Variable> {
    let describe = |field: &Arg| Variable {
        name: name_of(field),
        is_required: field.is_required_set(),
        default: field.get_default_values().first().map(|value| value.display().to_string()),
    };
    fields::<S>().iter().map(describe).collect()
}

pub type Environment = BTreeMap<String, String>;

/// Clap knows nothing of `NAME_FILE`. So we read each variable ourselves, and hand it to clap as a flag.
fn parse<S: Args>(environment: &Environment) -> Result<S> {
    let mut command = Command::new("settings").no_binary_name(true);
    let (mut flags, mut missing) = (Vec::new(), Vec::new());
    for field in fields::<S>() {
        let (name, id) = (name_of(&field), field.get_id().clone());
        let values = values_of(environment, &name)?;
        if values.is_empty() && field.is_required_set() {
            missing.push(format!("{name} is not set"));
        }
        flags.extend(values.iter().map(|value| format!("--{id}={value}")));
        command = command.arg(field.env(None).long(id).value_name(name).action(ArgAction::Append));
    }
    ensure!(missing.is_empty(), missing.join("; "));
    command.try_get_matches_from(flags).and_then(|matches| S::from_arg_matches(&matches)).map_err(explain)
}

/// Clap's own message quotes the value, which may be a secret.
fn explain(error: clap::Error) -> anyhow::Error {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    // Clap writes the field as `--listen <PYMUSIC_LISTEN>`.
    let field = context(ContextKind::InvalidArg);
    let name = field.split(['<', '>']).nth(1).unwrap_or(&field);
    match error.source() {
        Some(cause) => anyhow!("{name} is not valid: {cause}"),
        None => anyhow!("{name} is not valid: it must be one of {}", context(ContextKind::ValidValue)),
    }
}

fn values_of(environment: &Environment, name: &str) -> Result<Vec<String>> {
    let Some(prefix) = name.strip_suffix('*') else { return Ok(Vec::from_iter(read(environment, name)?)) };
    let mut values = Vec::new();
    for name in environment.keys().filter(|name| name.starts_with(prefix)) {
        let name = name.strip_suffix("_FILE").unwrap_or(name);
        values.extend(read(environment, name)?.map(|value| format!("{name}={value}")));
    }
    Ok(values)
}

fn read(environment: &Environment, name: &str) -> Result<Option<String>> {
    let text = match environment.get(&format!("{name}_FILE")).filter(|path| !path.is_empty()) {
        Some(path) => fs::read_to_string(path).with_context(|| format!("{name}_FILE: cannot read {path}"))?,
        None => environment.get(name).cloned().unwrap_or_default(),
    };
    Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
}

/// The variables of this process, without any that are not UTF-8.
pub fn environment() -> Environment {
    env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

fn fields<S: Args>() -> Vec<Arg> {
    S::augment_args(Command::new("settings")).get_arguments().cloned().collect()
}

fn name_of(field: &Arg) -> String {
    field.get_env().expect("each setting names its variable").display().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "--a secret=<with> odd characters";

    #[derive(Args)]
    struct Example {
        #[arg(env = "PASSWORD")]
        password: String,
        #[arg(env = "PEERS")]
        peers: Urls,
        #[arg(env = "TOKEN")]
        token: Option<Token>,
        #[arg(env = "DEMO", default_value = "false")]
        demo: bool,
        #[arg(env = "KAFKA_*")]
        kafka: Vec<String>,
    }

    fn example(more: &[(&str, &str)]) -> Result<Example> {
        let variables = [("PASSWORD", SECRET), ("PEERS", "http://a, https://b")].into_iter();
        parse(
            &variables.chain(more.iter().copied()).map(|(name, value)| (name.into(), value.into())).collect(),
        )
    }

    fn refusal(more: &[(&str, &str)]) -> String {
        example(more).err().unwrap().to_string()
    }

    #[test]
    fn values_arrive_as_they_were_given() {
        let settings =
            example(&[("DEMO", " true\n"), ("TOKEN", ""), ("KAFKA_A", "1"), ("KAFKA_B", "=")]).unwrap();

        assert_eq!((settings.password.as_str(), settings.peers.len()), (SECRET, 2));
        assert!(settings.demo && settings.token.is_none() && !example(&[]).unwrap().demo);
        assert_eq!(settings.kafka, ["KAFKA_A=1", "KAFKA_B=="]);
    }

    #[test]
    fn a_file_wins_over_its_variable() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "from a file\r\n").unwrap();
        let path = file.path().to_str().unwrap();

        let settings = example(&[("PASSWORD_FILE", path), ("KAFKA_A_FILE", path)]).unwrap();

        assert_eq!(settings.password, "from a file");
        assert_eq!(settings.kafka, ["KAFKA_A=from a file"]);
        assert_eq!(refusal(&[("PEERS_FILE", "/no/such/file")]), "PEERS_FILE: cannot read /no/such/file");
    }

    #[test]
    fn every_missing_variable_is_named_at_once() {
        assert_eq!(refusal(&[("PASSWORD", ""), ("PEERS", " ")]), "PASSWORD is not set; PEERS is not set");
    }

    #[test]
    fn a_bad_value_is_named_and_never_quoted() {
        for (name, hint) in [("TOKEN", "16"), ("PEERS", "http://"), ("DEMO", "true, false")] {
            let said = refusal(&[(name, SECRET)]);
            assert!(said.starts_with(&format!("{name} is not valid")) && said.contains(hint), "{said}");
            assert!(!said.contains("secret"), "{said}");
        }
    }
}

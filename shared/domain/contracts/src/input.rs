//! Text and money from clients. Each is checked as it is parsed, so a handler never sees a bad one.

use std::ops::{Deref, RangeInclusive};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most that the card provider takes: eight digits.
const MAX_MONEY: i64 = 99_999_999;

/// A name or a title: 1 to 300 characters, once outer spaces are removed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(try_from = "String")]
#[schema(example = "Night Radio")]
#[sqlx(transparent)]
pub struct Title(String);

/// Free text of up to 20,000 characters.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(try_from = "String")]
#[schema(example = "Talk and records after dark.")]
#[sqlx(transparent)]
pub struct Description(String);

/// Money in minor units: a whole number from 1 to 99,999,999.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(try_from = "i64")]
#[schema(example = 50_000)]
#[sqlx(transparent)]
pub struct Amount(pub i64);

/// Money in minor units: a whole number from 0, which is free, to 99,999,999.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(try_from = "i64")]
#[schema(example = 29_900)]
#[sqlx(transparent)]
pub struct Price(pub i64);

impl Title {
    pub const MAX_CHARS: usize = 300;
}

impl Description {
    pub const MAX_CHARS: usize = 20_000;
}

fn text(given: &str, allowed: RangeInclusive<usize>) -> Result<String, String> {
    let text = given.trim();
    let length = text.chars().count();
    if !allowed.contains(&length) {
        return Err(format!("must have {} to {} characters, not {length}", allowed.start(), allowed.end()));
    }
    // PostgreSQL cannot store NUL, and a feed cannot hold the other control characters.
    match text.chars().find(|char| char.is_control() && !matches!(char, '\n' | '\r' | '\t')) {
        Some(control) => Err(format!("must not contain the control character U+{:04X}", u32::from(control))),
        None => Ok(text.to_owned()),
    }
}

fn money(given: i64, least: i64) -> Result<i64, String> {
    if !(least..=MAX_MONEY).contains(&given) {
        return Err(format!("must be from {least} to {MAX_MONEY} minor units, not {given}"));
    }
    Ok(given)
}

impl TryFrom<String> for Title {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        text(&given, 1..=Self::MAX_CHARS).map(Self)
    }
}

impl TryFrom<String> for Description {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        text(&given, 0..=Self::MAX_CHARS).map(Self)
    }
}

impl TryFrom<i64> for Amount {
    type Error = String;

    fn try_from(given: i64) -> Result<Self, String> {
        money(given, 1).map(Self)
    }
}

impl TryFrom<i64> for Price {
    type Error = String;

    fn try_from(given: i64) -> Result<Self, String> {
        money(given, 0).map(Self)
    }
}

impl Deref for Title {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

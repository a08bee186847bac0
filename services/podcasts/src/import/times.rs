//! Dates and durations as feeds spell them. One that is unreadable or ambiguous, such as `01/02/2026`, is unknown.

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Utc};

/// `%B` takes a month's full name or its first three letters.
const DATES: [&str; 6] = ["%d %B %Y", "%d %B %y", "%B %d %Y", "%d-%B-%Y", "%Y-%m-%d", "%Y/%m/%d"];
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
const WEEKDAYS: [&str; 7] = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];
/// Hours from UTC. Names with several common meanings, such as IST, are left out, unless RFC 822 defines them.
#[rustfmt::skip]
const ZONES: [(&str, i32); 24] = [
    ("", 0), ("Z", 0), ("UT", 0), ("UTC", 0), ("GMT", 0), ("WET", 0), ("BST", 1), ("CET", 1),
    ("CEST", 2), ("EET", 2), ("EEST", 3), ("MSK", 3), ("JST", 9), ("KST", 9), ("AEST", 10), ("AEDT", 11),
    ("EDT", -4), ("EST", -5), ("CDT", -5), ("CST", -6), ("MDT", -6), ("MST", -7), ("PDT", -7), ("PST", -8),
];

/// A time with no zone is UTC. The weekday is ignored, since it is often wrong.
pub fn date(given: &str) -> Option<DateTime<Utc>> {
    let without_comment = given.split('(').next()?;
    let text = without_comment.to_ascii_uppercase().replace(',', " ").replace("SEPT ", "SEP ");
    let is_weekday = |word: &&str| WEEKDAYS.iter().any(|day| word.starts_with(day));
    let text = text.split_whitespace().skip_while(is_weekday).collect::<Vec<_>>().join(" ");

    let asctime = NaiveDateTime::parse_and_remainder(&text, "%B %d %H:%M:%S %Y").ok();
    let readings = DATES.iter().filter_map(|format| date_then_time(&text, format)).chain(asctime);
    readings.filter(|(time, _)| (1000..=9000).contains(&time.year())).find_map(|(time, rest)| {
        time.and_local_timezone(zone(rest.trim())?).single().map(|time| time.to_utc())
    })
}

fn date_then_time<'a>(text: &'a str, format: &str) -> Option<(NaiveDateTime, &'a str)> {
    let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix([' ', 'T'])? };
    let time = TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok());
    let (time, rest) = time.unwrap_or((NaiveTime::MIN, rest));
    Some((date.and_time(time), rest))
}

fn zone(text: &str) -> Option<FixedOffset> {
    if let Some((_, hours)) = ZONES.iter().find(|(name, _)| *name == text) {
        return FixedOffset::east_opt(hours * 3600);
    }
    let offset = text.trim_start_matches("GMT").trim_start_matches("UTC").split_whitespace().next()?;
    let number: i16 = offset.strip_prefix(['+', '-']).and(offset.replace(':', "").parse().ok())?;
    // `+3` and `+03` are hours, and `+0330` has minutes too.
    let (hours, minutes) = if offset.len() <= 3 { (number, 0) } else { (number / 100, number % 100) };
    FixedOffset::east_opt(i32::from(hours) * 3600 + i32::from(minutes) * 60)
}

/// Seconds, `MM:SS` or `H:MM:SS`, with or without a fraction.
pub fn duration_seconds(given: &str) -> Option<i32> {
    let is_plain = given.bytes().all(|byte| byte.is_ascii_digit() || b":. ".contains(&byte));
    let parts: Vec<f64> =
        given.split(':').take(4).map(|part| part.trim().parse().ok()).collect::<Option<_>>()?;
    let seconds = parts.iter().fold(0.0, |total, part| total * 60.0 + part).round();
    (is_plain && parts.len() <= 3 && (1.0..=i32::MAX.into()).contains(&seconds)).then_some(seconds as i32)
}

//! A stack whose databases are filled by the scripts in tools/bench/api/data.

use std::time::Instant;

use anyhow::{Context, Result};
use e2e::{Client, System};
use futures::future::try_join_all;
use serde_json::{Map, Value, json};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::crowds::BUYERS;

const COMMON: &str = include_str!("../../api/data/common.sql");
const SCRIPTS: [(&str, &str); 5] = [
    ("monolith", include_str!("../../api/data/monolith.sql")),
    ("podcasts", include_str!("../../api/data/podcasts.sql")),
    ("musician", include_str!("../../api/data/musician.sql")),
    ("payments", include_str!("../../api/data/payments.sql")),
    ("notifications", include_str!("../../api/data/notifications.sql")),
];

pub struct Site {
    pub system: System,
    pub users: u32,
    /// Of the first show. They are as many at both sizes, so the work is the same.
    pub followers: u32,
    /// The first users, signed in.
    pub people: Vec<Client>,
    /// How many calls the present case has made.
    pub turn: usize,
    /// For each turn, the fields of the replies to its POSTs.
    pub replies: Vec<Map<String, Value>>,
}

impl Site {
    /// One with ten times `users`, and one with `users`.
    pub async fn open(users: u32) -> Result<[Self; 2]> {
        let large = System::private(&["--no-demo"], &[]).await;
        let usual = large.beside(&["--no-demo"]);
        let followers = 10 * users;
        let (large, usual) =
            tokio::try_join!(Self::fill(large, 10 * users, followers), Self::fill(usual, users, followers))?;
        Ok([large, usual])
    }

    async fn fill(system: System, users: u32, followers: u32) -> Result<Self> {
        let server: PgConnectOptions = system.about["postgres"].as_str().unwrap_or_default().parse()?;
        let load = async |(service, script): (&str, &str)| {
            let (started, own) = (Instant::now(), system.database(service).connect_options());
            let superuser = server.clone().database(own.get_database().unwrap_or(service));
            let mut db = PgConnection::connect_with(&superuser).await?;
            let script =
                script.replace(":users", &users.to_string()).replace(":followers", &followers.to_string());
            // The last two would otherwise happen by themselves, during the timed runs.
            for sql in [COMMON, &script, "vacuum analyze", "checkpoint"] {
                let done = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut db).await;
                done.with_context(|| format!("cannot fill the database of {service}"))?;
            }
            eprintln!("{users} users: filled {service} in {:.0?}", started.elapsed());
            anyhow::Ok(())
        };
        try_join_all(SCRIPTS.map(load)).await?;

        let (gateway, mut people) = (system.anonymous(), Vec::new());
        for user in 1..=BUYERS {
            let account = json!({ "email": format!("{user}@example.test"), "password": system.about["admin"]["password"] });
            let tokens = gateway.post("/auth/login", account).await.expect(200);
            people.push(gateway.with_token(tokens["access_token"].as_str().unwrap_or_default()));
        }
        Ok(Self { system, users, followers, people, turn: 0, replies: Vec::new() })
    }
}

/// The id of the nth row of any table.
pub fn id_of(row: usize) -> String {
    format!("{row:032}")
}

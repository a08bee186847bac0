//! A database for each service, and a role that can connect to that one only.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

use super::{Secrets, Stack};

/// Each service's URL, on the server of the URL `postgres`.
pub fn urls(postgres: &str, secrets: &Secrets) -> Result<BTreeMap<String, String>> {
    let mut server = Url::parse(postgres)?;
    // These would win over a service's own name and password, and make it the admin.
    let is_the_admins = |name: &str| ["user", "password", "dbname"].contains(&name);
    let options: Vec<_> =
        server.query_pairs().into_owned().filter(|(name, _)| !is_the_admins(name)).collect();
    if server.query().is_some() {
        server.query_pairs_mut().clear().extend_pairs(options);
    }

    let mut urls = BTreeMap::new();
    for service in system::services().iter().filter(|service| service.database) {
        let name = sql_name(service.name);
        let mut url = server.clone();
        url.set_path(&name);
        let password = secrets.generated(&format!("database-{}", service.name))?;
        let signed_in = url.set_username(&name).and(url.set_password(Some(&password)));
        signed_in.ok().context("PostgreSQL's URL needs a host")?;
        urls.insert(service.name.to_owned(), url.into());
    }
    Ok(urls)
}

/// Creates what is missing. Every step can be repeated, so a start that was cut short is completed by the next.
///
/// The roles of the services in `replicating` may read the write-ahead log, as the CDC relay must.
pub async fn create(stack: &Stack, replicating: &[&str]) -> Result<()> {
    let mut admin = connect(&stack.postgres).await?;
    for (service, url) in &stack.databases {
        let name = sql_name(service);
        let password = Url::parse(url)?.password().unwrap_or_default().to_owned();
        let wants_replication = replicating.contains(&service.as_str());
        let (has_role, has_replication, has_database): (bool, bool, bool) = sqlx::query_as(
            "select exists (select from pg_roles where rolname = $1),
                    exists (select from pg_roles where rolname = $1 and rolreplication),
                    exists (select from pg_database where datname = $1)",
        )
        .bind(&name)
        .fetch_one(&mut admin)
        .await?;

        // These statements take no parameters. The name and the password are both our own making.
        let steps = [
            // An admin who is no superuser can give a database only to a role that it belongs to.
            (!has_role, format!("create role {name} login; grant {name} to current_user")),
            (true, format!("alter role {name} password '{password}'")),
            (wants_replication && !has_replication, format!("alter role {name} replication")),
            (!wants_replication && has_replication, format!("alter role {name} noreplication")),
            (!has_database, format!("create database {name} owner {name}")),
            (true, format!("revoke all on database {name} from public")),
        ];
        for (_, sql) in steps.into_iter().filter(|(is_needed, _)| *is_needed) {
            let done = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut admin).await;
            done.with_context(|| format!("cannot set up the role and the database {name}"))?;
        }
    }
    Ok(admin.close().await?)
}

/// Closes the databases that come with a server, and that any role may open. Only for a server that is ours.
pub async fn close_the_rest(stack: &Stack) -> Result<()> {
    let mut admin = connect(&stack.postgres).await?;
    sqlx::raw_sql("revoke all on database postgres, template1 from public").execute(&mut admin).await?;
    Ok(admin.close().await?)
}

/// Whether the server has logical replication, and lets this user grant it.
pub async fn offers_cdc(postgres: &str) -> Result<bool> {
    let mut admin = connect(postgres).await?;
    let sql = "select current_setting('wal_level') = 'logical' and current_setting('is_superuser') = 'on'";
    let offers_cdc = sqlx::query_scalar(sql).fetch_one(&mut admin).await?;
    admin.close().await?;
    Ok(offers_cdc)
}

async fn connect(postgres: &str) -> Result<PgConnection> {
    PgConnection::connect(postgres).await.context("cannot connect to PostgreSQL")
}

/// The prefix keeps us off the roles and databases that a user's own server already has.
fn sql_name(service: &str) -> String {
    format!("pymusic_{}", service.replace('-', "_"))
}

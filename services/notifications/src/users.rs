//! This service's copy of the users, which saves a call to the monolith for each mail.

use contracts::events::UserRegistered;
use events::Envelope;
use inbox::Tx;

use crate::App;

/// It writes the user only if the event's version is newer. So repeats and any order would be safe even with no inbox.
pub async fn user_registered(tx: &mut Tx, _: &App, event: Envelope<UserRegistered>) -> anyhow::Result<()> {
    let user = event.data;
    sqlx::query(
        "insert into users (id, email, name, version) values ($1, $2, $3, $4)
         on conflict (id) do update set email = excluded.email, name = excluded.name, version = excluded.version
         where users.version < excluded.version",
    )
    .bind(user.user_id)
    .bind(user.email)
    .bind(user.name)
    .bind(user.version)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

//! A slice's phase: stored in the database, and remembered so that a request needs no query.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use contracts::strangler::Phase;
use sqlx::PgPool;
use tokio::time::{Instant, sleep, timeout};

/// How stale the remembered phase can be.
pub const REFRESH: Duration = Duration::from_millis(500);
/// Longer than a hand-over may take.
const CHANGE_WINDOW: Duration = Duration::from_secs(10);
/// A request that cannot learn the phase in this time goes by the remembered one.
const LOOK_UP_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub struct Routing {
    pub phase: Phase,
    pub percent: u8,
}

struct Known {
    routing: Routing,
    changing_until: Option<Instant>,
}

pub struct Phases {
    db: PgPool,
    slice: &'static str,
    known: ArcSwap<Known>,
}

impl Phases {
    /// `starts_in_legacy` counts only if this is the first start.
    pub async fn open(db: &PgPool, slice: &'static str, starts_in_legacy: bool) -> sqlx::Result<Self> {
        let insert =
            sqlx::query("insert into slices (name, starts_in_legacy) values ($1, $2) on conflict do nothing");
        insert.bind(slice).bind(starts_in_legacy).execute(db).await?;
        Ok(Self { db: db.clone(), slice, known: ArcSwap::from_pointee(load(db, slice).await?) })
    }

    /// While the database is down, this is the last phase that it gave.
    pub async fn current(&self) -> Routing {
        let Known { routing, changing_until } = **self.known.load();
        if changing_until.is_some_and(|until| Instant::now() < until)
            && let Ok(Ok(stored)) = Box::pin(timeout(LOOK_UP_TIMEOUT, self.stored())).await
        {
            return stored;
        }
        routing
    }

    pub async fn stored(&self) -> sqlx::Result<Routing> {
        Ok(load(&self.db, self.slice).await?.routing)
    }

    pub async fn refresh(&self) -> sqlx::Result<()> {
        self.known.store(Arc::new(load(&self.db, self.slice).await?));
        Ok(())
    }

    /// Makes every replica look the phase up for each request, for a while. Otherwise one of them could send
    /// a read to the old owner, after another had sent the same client's write to the new one.
    pub async fn announce_change(&self) -> sqlx::Result<()> {
        let update = sqlx::query("update slices set changing_until = clock_timestamp() + $2 where name = $1");
        update.bind(self.slice).bind(CHANGE_WINDOW).execute(&self.db).await?;
        sleep(REFRESH * 2).await;
        Ok(())
    }
}

async fn load(db: &PgPool, slice: &str) -> sqlx::Result<Known> {
    let query = sqlx::query_as(
        "select phase, percent, extract(epoch from changing_until - now())::float8 from slices where name = $1",
    );
    let (phase, percent, seconds_left): (Phase, i16, f64) = query.bind(slice).fetch_one(db).await?;
    let changing_until = Duration::try_from_secs_f64(seconds_left).ok().map(|left| Instant::now() + left);
    Ok(Known { routing: Routing { phase, percent: percent as u8 }, changing_until })
}

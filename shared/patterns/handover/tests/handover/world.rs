//! An old side, a new side and a coordinator, with a slice of folders and the notes in them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::middleware::from_fn_with_state;
use handover::{Definition, Peer, Role, Sides, Slice, Status, Table};
use sqlx::{AssertSqlSafe, PgExecutor, PgPool};
use testkit::{Database, eventually};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::tap::{Tap, intercept};

pub const SLICE: &str = "notes";

const FOLDERS: Table = Table { kind: "folder", name: "folders", to_record: "id, version", to_row: "*" };

pub const OLD: Definition = Definition {
    name: SLICE,
    first_owner: true,
    tables: &[
        FOLDERS,
        Table {
            kind: "note",
            name: "notes",
            to_record: "body, not live as deleted, folder, id, version",
            to_row: "id, version, folder, body, not deleted as live",
        },
    ],
    unfinished: Some("select from unsent"),
};

const NEW: Definition = Definition {
    first_owner: false,
    tables: &[FOLDERS, Table { kind: "note", name: "notes", to_record: "*", to_row: "*" }],
    ..OLD
};

pub struct World {
    pub old: Side,
    pub new: Side,
    pub log: Database,
}

pub struct Side {
    pub slice: Slice,
    pub peer: Peer,
    pub db: PgPool,
    pub tap: Arc<Tap>,
    /// How this side says "not deleted".
    live: &'static str,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl World {
    /// The backfill is done, and from here on nothing is copied unless a test or a hand-over asks for it.
    pub async fn new() -> Self {
        let world = Self::with_old_notes(0).await;
        world.backfill().await;
        world
    }

    /// The notes are older than the feed, and nothing has been copied yet.
    pub async fn with_old_notes(notes: i32) -> Self {
        Self::on([Database::new().await, Database::new().await, Database::new().await], notes).await
    }

    pub async fn on([old, new, log]: [Database; 3], notes: i32) -> Self {
        create_tables(&old.pool, "live boolean not null default true").await;
        create_tables(&new.pool, "deleted boolean not null default false").await;
        run(&old.pool, "insert into folders values ('00000000-0000-0000-0000-000000000000')").await;
        let fill = "insert into notes (id, body) select gen_random_uuid(), 'note ' || n from generate_series(1, $1) n";
        sqlx::query(fill).bind(notes).execute(&old.pool).await.unwrap();
        handover::migrate(&log.pool).await.unwrap();
        run(&log.pool, "create table routing as select 'old' as owner").await;

        let (to_old, to_new) = (listen("old").await, listen("new").await);
        let (old_peer, new_peer) = (to_old.1.clone(), to_new.1.clone());
        Self {
            old: Side::start(old.pool, &OLD, "live", to_old, new_peer).await,
            new: Side::start(new.pool, &NEW, "not deleted", to_new, old_peer).await,
            log,
        }
    }

    pub async fn backfill(&self) {
        let _following = self.new.follow();
        eventually(|| self.new.status(), |status| status.backfilling.is_none()).await;
    }

    /// The owner and the follower, as the coordinator's own table has them.
    pub async fn roles(&self) -> (&Side, &Side) {
        let owner: String =
            sqlx::query_scalar("select owner from routing").fetch_one(&self.log.pool).await.unwrap();
        if owner == "old" { (&self.old, &self.new) } else { (&self.new, &self.old) }
    }

    pub async fn sides(&self) -> Sides<'_> {
        let (owner, follower) = self.roles().await;
        Sides { slice: SLICE, owner: &owner.peer, follower: &follower.peer }
    }

    pub async fn try_hand_over(&self) -> handover::Result<Duration> {
        let sides = self.sides().await;
        let verified = sides.verify().await?;
        let mut tx = self.log.pool.begin().await?;
        sqlx::query("update routing set owner = $1").bind(sides.follower.name()).execute(&mut *tx).await?;
        verified.hand_over(&self.log.pool, tx).await
    }

    /// On a busy machine an attempt can run out of time, and then an operator asks again.
    pub async fn hand_over(&self) {
        let attempt = || async {
            let outcome = self.try_hand_over().await;
            self.recover().await;
            outcome
        };
        eventually(attempt, Result::is_ok).await.unwrap();
    }

    /// Runs recovery until nothing is in doubt, and checks that the coordinator's table names the one owner.
    pub async fn recover(&self) {
        let attempt = || async {
            handover::recover(&self.log.pool, SLICE, [&self.old.peer, &self.new.peer]).await?;
            let (owner, follower) = self.roles().await;
            Ok::<_, handover::Error>((owner.slice.status().await?.role, follower.slice.status().await?.role))
        };
        eventually(attempt, |roles| matches!(roles, Ok((Role::Owner, Role::Follower)))).await.unwrap();
    }

    /// Returns the notes, once both sides hold the same.
    pub async fn alike(&self) -> BTreeMap<Uuid, String> {
        let (owner, follower) = self.roles().await;
        follower.peer.catch_up(SLICE).await.unwrap();
        let notes = owner.notes().await;
        assert!(notes == follower.notes().await, "the copies differ");
        notes
    }
}

impl Side {
    async fn start(
        db: PgPool,
        definition: &Definition,
        live: &'static str,
        (listener, peer): (TcpListener, Peer),
        other: Peer,
    ) -> Self {
        let (slice, tap) = (Slice::open(&db, definition, other).await.unwrap(), Arc::<Tap>::default());
        let routes = slice.routes::<()>().layer(from_fn_with_state(tap.clone(), intercept));
        let _server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
        Self { slice, peer, db, tap, live, _server }
    }

    /// Runs the follower's loop until the handle is dropped.
    pub fn follow(&self) -> AbortOnDropHandle<()> {
        let slice = self.slice.clone();
        AbortOnDropHandle::new(tokio::spawn(async move { slice.follow(CancellationToken::new()).await }))
    }

    pub async fn status(&self) -> Status {
        self.slice.status().await.unwrap()
    }

    pub async fn write(&self, id: Uuid, body: &str) -> handover::Result<()> {
        let mut tx = self.slice.begin().await?;
        put(&mut *tx, id, body).await?;
        Ok(tx.commit().await?)
    }

    pub async fn add(&self, body: &str) -> Uuid {
        let id = Uuid::new_v4();
        self.write(id, body).await.unwrap();
        id
    }

    pub async fn delete(&self, id: Uuid) {
        let flag = if self.live == "live" { "live = false" } else { "deleted = true" };
        let mut tx = self.slice.begin().await.unwrap();
        run(&mut *tx, &format!("update notes set {flag} where id = '{id}'")).await;
        tx.commit().await.unwrap();
    }

    pub async fn notes(&self) -> BTreeMap<Uuid, String> {
        let sql = AssertSqlSafe(format!("select id, body from notes where {}", self.live));
        sqlx::query_as(sql).fetch_all(&self.db).await.unwrap().into_iter().collect()
    }
}

pub async fn put(db: impl PgExecutor<'_>, id: Uuid, body: &str) -> sqlx::Result<()> {
    let sql =
        "insert into notes (id, body) values ($1, $2) on conflict (id) do update set body = excluded.body";
    sqlx::query(sql).bind(id).bind(body).execute(db).await.map(drop)
}

pub async fn run(db: impl PgExecutor<'_>, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(db).await.unwrap();
}

async fn create_tables(db: &PgPool, flag: &str) {
    handover::migrate(db).await.unwrap();
    let tables = format!(
        "create table unsent (event text);
         create table folders (id uuid primary key, version bigint not null default 1);
         create table notes (id uuid primary key, version bigint not null default 1, body text not null, {flag},
                             folder uuid not null references folders default '{}')",
        Uuid::nil()
    );
    run(db, &tables).await;
}

async fn listen(name: &'static str) -> (TcpListener, Peer) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let peer = Peer::new(name, http, [format!("http://{}", listener.local_addr().unwrap())]);
    (listener, peer)
}

//! Authors who never stop reading and writing through the gateway, and who remember what was acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use e2e::{Call, Client, System, User, id};
use serde_json::{Value, json};
use sqlx::{PgExecutor, PgPool};
use tokio::task::JoinSet;
use tokio::time::sleep;

const AUTHORS: usize = 2;
/// Leaves most of a small machine to the migration.
const PACE: Duration = Duration::from_millis(100);

pub struct Traffic {
    pub shows: Vec<String>,
    stop: Arc<AtomicBool>,
    tasks: JoinSet<Record>,
}

#[derive(Default)]
pub struct Record {
    /// Every episode whose creation was acknowledged.
    pub published: BTreeSet<String>,
    /// The title that each should have now, or `None` if it was deleted. One with a failed request is left out.
    pub titles: BTreeMap<String, Option<String>>,
    pub failures: Vec<(u16, String)>,
}

impl Traffic {
    /// `follower` follows the authors' shows from the start.
    pub async fn start(system: &System, follower: &User) -> Self {
        let (stop, mut tasks, mut shows) = (Arc::<AtomicBool>::default(), JoinSet::new(), Vec::new());
        for _ in 0..AUTHORS {
            let author = system.sign_up("Author").await;
            let show = author.create_show("Busy", 0).await;
            follower.follow("shows", &show).await;
            tasks.spawn(work(author, system.anonymous(), show.clone(), stop.clone()));
            shows.push(show);
        }
        tasks.spawn(watch(system.database("monolith"), system.database("podcasts"), stop.clone()));
        Self { shows, stop, tasks }
    }

    /// Checks that both databases hold each acknowledged write, and no title twice.
    pub async fn finish(self, system: &System) -> Record {
        self.stop.store(true, Ordering::SeqCst);
        let mut all = Record::default();
        for record in self.tasks.join_all().await {
            all.published.extend(record.published);
            all.titles.extend(record.titles);
            all.failures.extend(record.failures);
        }
        let admin = system.admin().await;
        assert_eq!(
            admin.get("/admin/strangler/podcasts/comparison").await.expect(200)["examples"],
            json!([])
        );

        assert!(!all.titles.is_empty());
        for (side, sql) in [
            ("podcasts", "select id::text, title, deleted from episodes where show_id = any($1::uuid[])"),
            (
                "monolith",
                "select id::text, name, state = 'removed' from legacy.podcast_item where podcast_id = any($1::uuid[])",
            ),
        ] {
            let rows: Vec<(String, String, bool)> =
                sqlx::query_as(sql).bind(&self.shows).fetch_all(&system.database(side)).await.unwrap();
            let originals =
                BTreeSet::from_iter(rows.iter().map(|(_, title, _)| title.trim_end_matches(", edited")));
            assert_eq!(originals.len(), rows.len(), "{side} has a write twice");
            let stored =
                BTreeMap::from_iter(rows.into_iter().map(|(id, title, gone)| (id, (!gone).then_some(title))));
            for (id, title) in &all.titles {
                assert_eq!(stored.get(id), Some(title), "{side} has lost a write to {id}");
            }
        }
        all
    }
}

async fn work(author: User, visitor: Client, show: String, stop: Arc<AtomicBool>) -> Record {
    let mut record = Record::default();
    for turn in (0..).take_while(|_| !stop.load(Ordering::SeqCst)) {
        if let Err(failure) = take_turn(&author, &visitor, &show, turn, &mut record).await {
            record.failures.push(failure);
        }
        sleep(PACE).await;
    }
    record
}

/// Publishes an episode, reads it back, and edits or deletes it. Old and new addresses take turns.
async fn take_turn(
    author: &User,
    visitor: &Client,
    show: &str,
    turn: u32,
    record: &mut Record,
) -> Outcome<()> {
    let prefix = if turn.is_multiple_of(2) { "" } else { "/podcasts-svc" };
    let title = format!("{turn} of {show}");
    let episode =
        id(&send(author.post(&format!("{prefix}/shows/{show}/episodes"), json!({ "title": title }))).await?);
    record.published.insert(episode.clone());

    let path = format!("{prefix}/episodes/{episode}");
    assert_eq!(send(author.get(&path)).await?["title"], title);
    let title = (!turn.is_multiple_of(5)).then(|| format!("{title}, edited"));
    send(if title.is_some() { author.patch(&path, json!({ "title": title })) } else { author.delete(&path) })
        .await?;
    record.titles.insert(episode, title);
    send(visitor.get(&format!("{prefix}/shows?limit=5"))).await.map(drop)
}

type Outcome<T> = Result<T, (u16, String)>;

async fn send(call: Call) -> Outcome<Value> {
    let reply = call.once().await;
    if reply.status < 300 { Ok(reply.json()) } else { Err((reply.status, reply.text())) }
}

/// The guard holds until its transaction ends, so two open transactions that both pass it are two owners.
async fn watch(monolith: PgPool, podcasts: PgPool, stop: Arc<AtomicBool>) -> Record {
    async fn may_write(db: impl PgExecutor<'_>) -> bool {
        sqlx::query_scalar("select handover_guard('podcasts') is true").fetch_one(db).await.unwrap()
    }
    while !stop.load(Ordering::SeqCst) {
        let mut tx = monolith.begin().await.unwrap();
        assert!(!(may_write(&mut *tx).await && may_write(&podcasts).await), "both sides take writes");
        tx.rollback().await.unwrap();
        sleep(PACE / 4).await;
    }
    Record::default()
}

//! The simulated people. Each does one thing at a time, and keeps a record of what they were told.

mod author;
mod buyer;
mod listener;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use e2e::Client;
use fastrand::Rng;
use futures::future::join_all;
use rdkafka::ClientConfig;
use serde_json::Value;
use tokio::time::sleep_until;

use author::Author;
use buyer::Buyer;
use listener::Listener;

/// How many people of each kind there are, and the time between one person's actions: about 50 actions a second in all.
const AUTHORS: (usize, Duration) = (2, Duration::from_secs(1));
const BUYERS: (usize, Duration) = (4, Duration::from_secs(1));
const LISTENERS: (usize, Duration) = (20, Duration::from_millis(450));
/// How many top-ups each buyer makes on arrival, with no pause, before anything is on sale.
const FIRST_TOP_UPS: usize = 5;
/// Buyers choose among this many of the newest releases or shows, so that they compete for the same ones.
const NEWEST: usize = 4;

pub struct Crowd {
    authors: Vec<Author>,
    buyers: Vec<Buyer>,
    listeners: Vec<Listener>,
    market: Market,
}

/// The ids of what the authors have offered, oldest first.
#[derive(Default)]
struct Market {
    releases: RefCell<Vec<String>>,
    /// Each with its price.
    shows: RefCell<Vec<(String, u32)>>,
}

impl Crowd {
    /// The authors and the buyers arrive together, and act at once. The listeners come when there are tracks.
    pub async fn gather(gateway: &Client, rng: &mut Rng) -> Self {
        let market = Market::default();
        let arrive = async |rng| {
            let mut buyer = Buyer::new(gateway, rng).await;
            for _ in 0..FIRST_TOP_UPS {
                buyer.act(&market).await;
            }
            buyer
        };
        let (authors, buyers) = tokio::join!(
            join_all((0..AUTHORS.0).map(|_| Author::new(gateway, rng.fork()))),
            join_all((0..BUYERS.0).map(|_| arrive(rng.fork()))),
        );
        let tracks = Vec::from_iter(authors.iter().map(|author| author.track.clone()));
        let listeners = join_all((0..LISTENERS.0).map(|_| Listener::new(gateway, &tracks, rng.fork()))).await;
        Self { authors, buyers, listeners, market }
    }

    /// Starts no action after `end`, but finishes those that have begun.
    pub async fn act_until(&mut self, end: Instant) {
        let market = &self.market;
        tokio::join!(
            join_all(
                self.authors.iter_mut().map(|one| paced(AUTHORS.1, end, async || one.act(market).await))
            ),
            join_all(self.buyers.iter_mut().map(|one| paced(BUYERS.1, end, async || one.act(market).await))),
            join_all(self.listeners.iter_mut().map(|one| paced(LISTENERS.1, end, async || one.act().await))),
        );
    }

    /// Every way in which the system, at rest, differs from the records.
    pub async fn compare(&self, kafka: &ClientConfig) -> Vec<String> {
        let (authors, buyers, listeners) = tokio::join!(
            join_all(self.authors.iter().map(|author| author.compare(kafka))),
            join_all(self.buyers.iter().map(Buyer::compare)),
            join_all(self.listeners.iter().map(Listener::compare)),
        );
        [authors, buyers, listeners].concat().concat()
    }

    /// How many actions were acknowledged, and how many are unknown.
    pub fn totals(&self) -> (usize, usize) {
        let records = (self.authors.iter().flat_map(Author::records))
            .chain(self.buyers.iter().flat_map(Buyer::records))
            .chain(self.listeners.iter().map(|listener| &listener.plays));
        records.map(|record| record.totals()).fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
    }
}

/// Acts once every `period`. After a fault has delayed it, it catches up at three times that rate at most.
async fn paced(period: Duration, end: Instant, mut act: impl AsyncFnMut()) {
    let mut due = Instant::now();
    while Instant::now() < end {
        let began = Instant::now();
        act().await;
        due += period;
        sleep_until(due.max(began + period / 3).into()).await;
    }
}

fn one_of_newest<T: Clone>(offered: &RefCell<Vec<T>>, rng: &mut Rng) -> Option<T> {
    let offered = offered.borrow();
    rng.choice(&offered[offered.len().saturating_sub(NEWEST)..]).cloned()
}

/// One field of each item of a list, oldest first. The API lists the newest first.
fn column<'a>(
    items: impl IntoIterator<Item = &'a Value, IntoIter: DoubleEndedIterator>,
    field: &str,
) -> Vec<String> {
    let text =
        |item: &Value| item[field].as_str().unwrap_or_else(|| panic!("{item} has no {field}")).to_owned();
    items.into_iter().rev().map(text).collect()
}

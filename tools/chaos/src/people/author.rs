//! An author publishes, edits and deletes, in both slices, and follows their own show and artist.
//!
//! Each create is repeated under its key until it is answered, also when its slice changes hands meanwhile.

use std::collections::HashSet;

use contracts::topics;
use e2e::{Client, User, id};
use fastrand::Rng;
use rdkafka::{ClientConfig, Message};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Market, column};
use crate::Record;
use crate::calls::{Session, send_until_answered};
use crate::record::once_each;

const EDITED: &str = "Edited";

pub struct Author {
    id: String,
    session: Session,
    rng: Rng,
    show: String,
    artist: String,
    pub track: String,
    records: Records,
    /// The ids of the newest episode until it is edited, and of the newest paid show until it is deleted.
    to_edit: Option<String>,
    to_delete: Option<String>,

    /// The ids of the paid shows that were acknowledged, each with its title.
    paid_shows: Vec<(String, String)>,
}

/// The first four record titles, which the client knows before any reply. `edits` and `deletions` record ids.
#[derive(Default)]
struct Records {
    episodes: Record,
    releases: Record,
    artists: Record,
    shows: Record,
    edits: Record,
    deletions: Record,
}

impl Author {
    pub async fn new(gateway: &Client, rng: Rng) -> Self {
        let user = User::sign_up(gateway, "Author").await;
        let (show, artist) =
            (user.create_show("Night Radio", 0).await, user.create_artist("The Retries").await);
        tokio::join!(user.follow("shows", &show), user.follow("artists", &artist));
        // The listeners' track gets a second artist, so that `artist` has only the releases in the record.
        let track = user.publish_track(&user.create_artist("The Hits").await).await;
        let (records, to_edit, to_delete, paid_shows) = Default::default();
        let session = Session::of(&user);
        Self { id: user.id, session, rng, show, artist, track, records, to_edit, to_delete, paid_shows }
    }

    pub async fn act(&mut self, market: &Market) {
        let (client, records) = (self.session.client().await, &mut self.records);
        let (title, price) = (format!("{} {}", self.id, Uuid::new_v4()), self.rng.u32(100..400));
        let create = async |path: &str, thing: Value, record: &mut Record| {
            let call = client.post(path, thing).key(&Uuid::new_v4().to_string());
            let created = send_until_answered(call).await.expect(201);
            record.acknowledge(&title);
            id(&created)
        };
        match self.rng.u8(..20) {
            0..4 => {
                let tracks = json!([{ "title": "Side A", "duration_seconds": 180 }]);
                let release = json!({ "title": title, "price": price, "copies": 3, "tracks": tracks });
                let path = format!("/musician-svc/artists/{}/releases", self.artist);
                let created = create(&path, release, &mut records.releases).await;
                market.releases.borrow_mut().push(created);
            }
            4..6 => drop(create("/artists", json!({ "name": title }), &mut records.artists).await),
            6..9 => {
                let show = json!({ "title": title, "price": price });
                let created = create("/shows", show, &mut records.shows).await;
                self.paid_shows.push((created.clone(), title.clone()));
                market.shows.borrow_mut().push((created.clone(), price));
                self.to_delete = Some(created);
            }
            9 if let Some(show) = self.to_delete.take() => {
                let reply = send_until_answered(client.delete(&format!("/podcasts-svc/shows/{show}"))).await;
                // A retry gets 404 if an earlier attempt has deleted the show.
                assert!(matches!(reply.status, 204 | 404), "deleting show {show}: {reply:?}");
                records.deletions.acknowledge(&show);
            }
            10..13 if let Some(episode) = self.to_edit.take() => {
                let edit = json!({ "description": EDITED });
                let call = client.patch(&format!("/podcasts-svc/episodes/{episode}"), edit);
                send_until_answered(call).await.expect(200);
                records.edits.acknowledge(&episode);
            }
            _ => {
                let path = format!("/podcasts-svc/shows/{}/episodes", self.show);
                self.to_edit = Some(create(&path, json!({ "title": title }), &mut records.episodes).await);
            }
        }
    }

    pub fn records(&self) -> [&Record; 6] {
        let Records { episodes, releases, artists, shows, edits, deletions } = &self.records;
        [episodes, releases, artists, shows, edits, deletions]
    }

    pub async fn compare(&self, kafka: &ClientConfig) -> Vec<String> {
        let (client, records) = (self.session.client().await, &self.records);
        let own = async |path, field: &str| {
            let mut all = client.list(path).await;
            all.retain(|item| item[field].as_str().is_some_and(|title| title.starts_with(&self.id)));
            all
        };
        let episodes = client.list(&format!("/podcasts-svc/shows/{}/episodes", self.show)).await;
        let releases = own("/musician-svc/releases", "title").await;
        let tracks = own("/tracks", "release_title").await;
        let artists = own("/musician-svc/artists", "name").await;
        let shows = column(&own("/podcasts-svc/shows", "title").await, "title");
        let news = client.list("/notifications-svc/notifications").await;

        let edited = episodes.iter().filter(|episode| episode["description"] == EDITED);
        let (gone_ids, gone_titles): (Vec<_>, Vec<_>) =
            self.paid_shows.iter().filter(|(_, title)| !shows.contains(title)).cloned().unzip();
        let published = column(episodes.iter().chain(&releases), "id");
        let announced = self.announced(kafka).await;
        [
            records.episodes.compare("episode", &column(&episodes, "title")),
            records.episodes.compare("event of episode", &announced),
            once_each("event of episode", column(&episodes, "title"), announced),
            records.edits.compare("edit of episode", &column(edited, "id")),
            records.releases.compare("release", &column(&releases, "title")),
            once_each("catalogue entry", column(&releases, "id"), column(&tracks, "release_id")),
            records.artists.compare("artist", &column(&artists, "name")),
            // A show that is lost counts here as deleted, and then as a deletion that was never asked for.
            records.shows.without(&gone_titles).compare("show", &shows),
            records.deletions.compare("deletion of show", &gone_ids),
            once_each("notification", published, column(&news, "subject_id")),
        ]
        .concat()
    }

    /// The titles in the show's events, in Kafka's order. A relay may repeat an event, and only the first counts.
    async fn announced(&self, kafka: &ClientConfig) -> Vec<String> {
        let (records, mut seen) = (testkit::records(kafka, topics::EPISODES).await, HashSet::new());
        let own = records.iter().filter(|record| record.key() == Some(self.show.as_bytes()));
        let payloads = own.map(|record| record.payload().unwrap_or_default());
        let events = payloads.map(|json| serde_json::from_slice::<Value>(json).expect("an event is JSON"));
        let first_copies = events.filter(|event| seen.insert(id(event)));
        first_copies.map(|event| event["data"]["title"].as_str().expect("a title").to_owned()).collect()
    }
}

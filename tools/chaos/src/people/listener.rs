//! A listener plays tracks, and repeats a play under its id until it is accepted.

use e2e::{Client, User};
use fastrand::Rng;
use serde_json::json;
use uuid::Uuid;

use super::column;
use crate::Record;
use crate::calls::{Session, send_until_answered};

pub struct Listener {
    id: Uuid,
    session: Session,
    rng: Rng,
    tracks: Vec<String>,
    pub plays: Record,
}

impl Listener {
    pub async fn new(gateway: &Client, tracks: &[String], rng: Rng) -> Self {
        let user = User::sign_up(gateway, "Listener").await;
        let id = user.id.parse().expect("an id is a UUID");
        Self { id, session: Session::of(&user), rng, tracks: tracks.to_vec(), plays: Record::default() }
    }

    pub async fn act(&mut self) {
        let (id, track) = (Uuid::new_v4(), self.rng.choice(&self.tracks));
        let play = self.session.client().await.post("/plays", json!({ "id": id, "track_id": track }));
        send_until_answered(play).await.expect(202);
        // The history shows the event's id, which the monolith derives from the user's id and the play's.
        self.plays.acknowledge(&Uuid::new_v5(&self.id, id.as_bytes()).to_string());
    }

    /// Checks only the history. The audit compares the statistics and the royalties with it.
    pub async fn compare(&self) -> Vec<String> {
        self.plays.compare("play", &column(&self.session.client().await.list("/history").await, "id"))
    }
}

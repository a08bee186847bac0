//! The things that people do in many tests.

use std::ops::Deref;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::{Client, eventually};

/// Someone who is signed in. Any other call goes through their [`Client`].
#[derive(Clone)]
pub struct User {
    pub id: String,
    pub email: String,
    pub token: String,
    client: Client,
}

impl User {
    pub const PASSWORD: &str = "correct horse battery";

    pub async fn sign_up(gateway: &Client, name: &str) -> Self {
        let email = format!("{}@example.test", Uuid::new_v4().simple());
        let details = json!({ "email": email, "password": Self::PASSWORD, "name": name });
        let account = gateway.post("/auth/register", details.clone()).await.expect(201);
        let tokens = gateway.post("/auth/login", details).await.expect(200);
        let token = tokens["access_token"].as_str().expect("an access token").to_owned();
        Self { id: id(&account), email, client: gateway.with_token(&token), token }
    }

    /// Returns the show's id. A price of 0 makes it free.
    pub async fn create_show(&self, title: &str, price: i64) -> String {
        id(&self.post("/podcasts-svc/shows", json!({ "title": title, "price": price })).await.expect(201))
    }

    /// Returns the episode's id.
    pub async fn publish_episode(&self, show: &str, title: &str) -> String {
        let path = format!("/podcasts-svc/shows/{show}/episodes");
        id(&self.post(&path, json!({ "title": title })).await.expect(201))
    }

    /// Returns the artist's id.
    pub async fn create_artist(&self, name: &str) -> String {
        id(&self.post("/musician-svc/artists", json!({ "name": name })).await.expect(201))
    }

    /// Returns the release, which has one track of the same title.
    pub async fn publish_release(&self, artist: &str, title: &str, price: i64, copies: Option<u32>) -> Value {
        let tracks = json!([{ "title": title, "duration_seconds": 180 }]);
        let release = json!({ "title": title, "price": price, "copies": copies, "tracks": tracks });
        self.post(&format!("/musician-svc/artists/{artist}/releases"), release).await.expect(201)
    }

    /// Publishes a track, waits until the catalogue has it, and returns its id.
    pub async fn publish_track(&self, artist: &str) -> String {
        let title = Uuid::new_v4().simple().to_string();
        let release = self.publish_release(artist, &title, 100, None).await;
        let search = format!("/tracks?q={title}");
        eventually(|| self.list(&search), |found| found.len() == 1).await;
        id(&release["tracks"][0])
    }

    /// `kind` is `shows` or `artists`.
    pub async fn follow(&self, kind: &str, id: &str) {
        self.put(&format!("/notifications-svc/follows/{kind}/{id}")).await.expect(204);
    }

    pub async fn notifications(&self) -> Vec<Value> {
        self.list("/notifications-svc/notifications").await
    }

    /// Returns once the money is in the wallet.
    pub async fn top_up(&self, amount: i64) {
        let (key, card) =
            (Uuid::new_v4().to_string(), json!({ "amount": amount, "payment_method": "pm_card_visa" }));
        let pay = || self.post("/payments-svc/top-ups", card.clone()).key(&key).into_future();
        eventually(pay, |reply| reply.status != 202).await.expect(201);
    }

    pub async fn balance(&self) -> i64 {
        self.get("/payments-svc/wallet").await.expect(200)["balance"].as_i64().expect("a balance")
    }

    pub async fn royalties(&self) -> i64 {
        self.get("/payments-svc/wallet").await.expect(200)["royalties"].as_i64().expect("royalties")
    }

    /// Plays the track once, under the given id.
    pub async fn play(&self, play_id: Uuid, track: &str) {
        self.post("/plays", json!({ "id": play_id, "track_id": track })).await.expect(202);
    }
}

impl Deref for User {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// The `id` field of a reply.
#[track_caller]
pub fn id(thing: &Value) -> String {
    thing["id"].as_str().unwrap_or_else(|| panic!("{thing} has no id")).to_owned()
}

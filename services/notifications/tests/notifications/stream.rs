//! The live stream, with two replicas.

use std::time::Duration;

use reqwest::{Method, Response};
use testkit::eventually;
use tokio::time::timeout;
use uuid::Uuid;

use crate::world::{Replica, User, World};

struct Stream {
    reply: Response,
    unread: String,
}

impl Stream {
    async fn open(replica: &Replica, user: &User) -> Self {
        let reply = replica.call(user, Method::GET, "/stream").await;
        assert_eq!(reply.headers()["content-type"], "text/event-stream");
        Self { reply, unread: String::new() }
    }

    /// The next notification's text, or `None` at a clean end.
    async fn next(&mut self) -> Option<String> {
        let next = async {
            loop {
                while let Some(end) = self.unread.find('\n') {
                    let line: String = self.unread.drain(..=end).collect();
                    if let Some(data) = line.strip_prefix("data:") {
                        let notification: serde_json::Value = serde_json::from_str(data).unwrap();
                        return notification["text"].as_str().map(str::to_owned);
                    }
                }
                self.unread += str::from_utf8(&self.reply.chunk().await.unwrap()?).unwrap();
            }
        };
        timeout(Duration::from_secs(60), next).await.unwrap()
    }
}

#[tokio::test]
async fn a_stream_on_any_replica_gets_each_notification_once_even_one_that_commits_late() {
    let (world, show) = (World::new().await, Uuid::new_v4());
    let (one, two) = tokio::join!(world.start_replica(), world.start_replica());
    let ada = world.follower(&one, show).await;
    let mut streams = [Stream::open(&one, &ada).await, Stream::open(&two, &ada).await];
    let mut strangers = Stream::open(&one, &User::new()).await;

    let mut slow = world.db.pool.begin().await.unwrap();
    sqlx::query(
        "insert into notifications values (gen_random_uuid(), $1, 'top_up', $1, 'Late', false, now())",
    )
    .bind(ada.id)
    .execute(&mut *slow)
    .await
    .unwrap();
    world.publish(show, "Pilot").await;
    for stream in &mut streams {
        assert_eq!(stream.next().await.unwrap(), "New episode of Night Radio: Pilot");
    }
    slow.commit().await.unwrap();
    for stream in &mut streams {
        assert_eq!(stream.next().await.unwrap(), "Late");
    }

    tokio::join!(one.stop(), two.stop());
    for stream in streams.iter_mut().chain([&mut strangers]) {
        assert_eq!(stream.next().await, None);
    }
}

#[tokio::test]
async fn a_user_gets_five_streams_and_another_when_one_closes() {
    let (world, ada) = (World::new().await, User::new());
    let replica = world.start_replica().await;
    let mut streams = Vec::new();
    for _ in 0..5 {
        streams.push(Stream::open(&replica, &ada).await);
    }
    let refusal = replica.call(&ada, Method::GET, "/stream").await;
    assert_eq!(refusal.status(), 429);
    assert!(refusal.headers().contains_key("retry-after"));
    Stream::open(&replica, &User::new()).await;

    streams.pop();
    eventually(|| replica.call(&ada, Method::GET, "/stream"), |reply| reply.status() == 200).await;
    replica.stop().await;
}

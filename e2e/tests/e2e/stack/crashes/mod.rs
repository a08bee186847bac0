//! Starting, stopping and killing the local stack.

mod refusals;
mod restarts;
mod start_order;
mod stopping;

use e2e::{System, User, eventually};

/// An author, their show, and someone who follows it.
struct Audience {
    author: User,
    show: String,
    follower: User,
}

impl Audience {
    async fn gather(system: &System) -> Self {
        let (author, follower) = tokio::join!(system.sign_up("Ada"), system.sign_up("Grace"));
        let show = author.create_show("On Call", 0).await;
        follower.follow("shows", &show).await;
        Self { author, show, follower }
    }

    async fn publish(&self) -> String {
        self.author.publish_episode(&self.show, "Pilot").await
    }

    async fn hears_once_of(&self, system: &System, episode: &str) {
        let heard = || async {
            self.follower.notifications().await.iter().filter(|note| note["subject_id"] == episode).count()
        };
        eventually(heard, |times| *times > 0).await;
        system.settled().await;
        assert_eq!(heard().await, 1);
    }
}

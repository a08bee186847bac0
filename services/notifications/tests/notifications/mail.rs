//! Mail survives a server that stalls, refuses or is down.

use std::time::Duration;

use events::Envelope;
use testkit::eventually;
use uuid::Uuid;

use crate::smtp::Answer::{Refuse, Stall};
use crate::world::{User, World, episode};

#[tokio::test]
async fn an_unconfirmed_mail_is_sent_again_with_the_same_id_and_a_confirmed_one_never() {
    let (world, show) = (World::new().await, Uuid::new_v4());
    let replica = world.start_replica().await;
    let ada = world.follower(&replica, show).await;
    world.smtp.answer(&ada.address, &[Stall]);

    let pilot = episode(show, "Pilot");
    let event = Envelope::new("/podcasts", &pilot);
    world.send(&event).await;
    world.send(&event).await;

    world.smtp.received(&ada.address, 2).await;
    world.count_becomes("select count(*) from mails", 0).await;
    replica.stop().await;
    let [first, second] = &world.smtp.received(&ada.address, 2).await[..] else {
        panic!("more than two tries")
    };
    assert_eq!(first.parsed().message_id().unwrap(), second.parsed().message_id().unwrap());
    assert!(second.at - first.at >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_final_refusal_is_recorded_and_a_passing_one_is_retried_without_holding_up_others() {
    let (world, show) = (World::new().await, Uuid::new_v4());
    let replica = world.start_replica().await;
    let gone = world.follower(&replica, show).await;
    let busy = world.follower(&replica, show).await;
    let well = world.follower(&replica, show).await;
    world.count_becomes("select count(*) from users join follows on users.id = user_id", 3).await;
    world.smtp.answer(&gone.address, &[Refuse(550)]);
    world.smtp.answer(&busy.address, &[Refuse(451), Refuse(451)]);
    world.publish(show, "Pilot").await;

    let late = world.smtp.received(&busy.address, 1).await;
    assert!(world.smtp.received(&well.address, 1).await[0].at < late[0].at);
    world
        .count_becomes("select count(*) from mails where send_at is null and last_error like '%550%'", 1)
        .await;
    world.count_becomes("select count(*) from mails", 1).await;
    assert_eq!([gone, busy, well].map(|user| world.smtp.tries(&user.address)), [1, 3, 1]);
    replica.stop().await;
}

#[tokio::test]
async fn an_outage_or_a_refused_sign_in_loses_no_mail_and_uses_up_no_tries() {
    let (world, show) = (World::new().await, Uuid::new_v4());
    let replica = world.start_replica().await;
    let ada = world.follower(&replica, show).await;
    world.count_becomes("select count(*) from users join follows on users.id = user_id", 1).await;
    world.smtp_link.cut();
    world.publish(show, "Pilot").await;
    world.count_becomes("select count(*) from mails where last_error is not null and tries = 0", 1).await;

    world.smtp.answer(&ada.address, &[Refuse(530)]);
    world.smtp_link.heal();
    assert_eq!(world.smtp.received(&ada.address, 1).await.len(), 1);
    world.count_becomes("select count(*) from inbox where state <> 'done'", 0).await;
    replica.stop().await;
}

#[tokio::test]
async fn names_and_titles_arrive_as_the_text_that_they_were() {
    let (world, show) = (World::new().await, Uuid::new_v4());
    let replica = world.start_replica().await;
    let zoe = User::new();
    world.announce(&zoe, "Müller, Zoë", 1).await;
    replica.follow(&zoe, show).await;

    let accented = ["Été à Noël"; 11].join(" ");
    world.publish(show, &format!("{accented}\r\nBcc: eve@listeners.test\n<b>&")).await;
    let received = world.smtp.received(&zoe.address, 1).await.remove(0);
    let mail = received.parsed();
    assert_eq!(received.recipients, [zoe.address]);
    let to: Vec<_> = mail.to().unwrap().iter().map(|to| to.name().unwrap()).collect();
    assert_eq!(to, ["Müller, Zoë"]);
    assert_eq!(
        mail.subject().unwrap(),
        format!("New episode of Night Radio: {accented} Bcc: eve@listeners.test <b>&")
    );
    assert!(mail.bcc().is_none());
    assert!(mail.parts.len() == 1 && mail.parts[0].is_text() && !mail.parts[0].is_text_html());
    assert!(mail.body_text(0).unwrap().contains("<b>&"));
    replica.stop().await;
}

#[tokio::test]
async fn a_mail_waits_for_its_address_and_an_older_address_never_replaces_a_newer() {
    let (world, show) = (World::new().await, Uuid::new_v4());
    let replica = world.start_replica().await;
    let ada = User::new();
    replica.follow(&ada, show).await;
    world.publish(show, "Pilot").await;
    eventually(|| replica.figures(), |now| now["mails_without_address"] == 1.0 && now["mails_unsent"] == 0.0)
        .await;

    world.announce(&ada, "Ada", 2).await;
    world.announce(&User { id: ada.id, address: "old@listeners.test".into() }, "Ada", 1).await;
    // The topic has one partition, so this user comes after both.
    let grace = world.follower(&replica, show).await;
    world.smtp.received(&ada.address, 1).await;
    world.publish(show, "Second").await;
    world.smtp.received(&grace.address, 1).await;
    world.smtp.received(&ada.address, 2).await;
    world.count_becomes("select count(*) from users where email = 'old@listeners.test'", 0).await;
    replica.stop().await;
}

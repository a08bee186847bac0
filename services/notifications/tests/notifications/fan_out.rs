//! A show with very many followers, and a user who follows very many shows.

use reqwest::Method;
use uuid::Uuid;

use crate::world::{User, World};

#[tokio::test]
async fn a_hundred_thousand_followers_delay_no_other_show_and_each_is_told_once_through_a_crash() {
    let (world, large, small) = (World::new().await, Uuid::new_v4(), Uuid::new_v4());
    let replica = world.start_replica().await;
    let ada = world.follower(&replica, small).await;
    sqlx::query("insert into follows select 'shows', $1, gen_random_uuid() from generate_series(1, 100000)")
        .bind(large)
        .execute(&world.db.pool)
        .await
        .unwrap();

    // The topic has one partition, so the small show's event comes behind the large one's.
    world.publish(large, "For everyone").await;
    world.publish(small, "For Ada").await;
    world.smtp.received(&ada.address, 1).await;

    drop(replica);
    let (one, two) = tokio::join!(world.start_replica(), world.start_replica());
    world.count_becomes("select count(*) from fan_outs", 0).await;
    let told = sqlx::query_as::<_, (i64, i64)>("select count(*), count(distinct user_id) from notifications");
    assert_eq!(told.fetch_one(&world.db.pool).await.unwrap(), (100_001, 100_001));

    let pages_after_ada: i64 = sqlx::query_scalar(
        "select count(distinct written_by::text) from notifications
         where written_by > (select written_by from notifications where user_id = $1)",
    )
    .bind(ada.id)
    .fetch_one(&world.db.pool)
    .await
    .unwrap();
    assert!(pages_after_ada > 0);
    tokio::join!(one.stop(), two.stop());
}

#[tokio::test]
async fn a_user_can_follow_only_so_many() {
    let (world, ada, followed) = (World::new().await, User::new(), Uuid::new_v4());
    let replica = world.start_replica().await;
    sqlx::query("insert into follows select 'artists', gen_random_uuid(), $1 from generate_series(1, 4999)")
        .bind(ada.id)
        .execute(&world.db.pool)
        .await
        .unwrap();
    replica.follow(&ada, followed).await;
    replica.follow(&ada, followed).await;

    let refusal = replica.call(&ada, Method::PUT, &format!("/follows/shows/{}", Uuid::new_v4())).await;
    assert_eq!(refusal.status(), 422);
    assert!(refusal.text().await.unwrap().contains("at most 5000"));
    replica.stop().await;
}

//! Entries are the truth, and snapshots only make them quick to read.

use chrono::{DateTime, TimeDelta, Utc};
use payments::royalties::{self, PER_PLAY};
use payments::wallet::{self, SNAPSHOT_EVERY};
use runtime::Tx;
use uuid::Uuid;

use crate::books::{Books, play_in};

const ADA: Uuid = Uuid::from_u128(1);
const LONG: i64 = 100_000;

#[tokio::test]
async fn a_read_of_a_hundred_thousand_entries_touches_only_a_few_of_them() {
    let books = Books::open().await;
    // One entry a second from 1970 on, in each of the two accounts.
    let seed = sqlx::query(
        "with wallet as (
             insert into wallet_snapshots (owner, at, version, balance)
             select $1, to_timestamp(n), n, n from generate_series($3, $2, $3) as n
         )
         insert into entries (movement, kind, account, owner, version, amount, at)
         select lpad(n::text, 32, '0')::uuid, 'top_up', account, $1, version, 1, to_timestamp(n)
         from generate_series(1, $2) as n,
              lateral (values ('wallet', n), ('royalties', null)) as side (account, version)",
    );
    seed.bind(ADA).bind(LONG).bind(SNAPSHOT_EVERY).execute(&books.0.pool).await.unwrap();
    sqlx::query("analyze").execute(&books.0.pool).await.unwrap();
    for _ in 0..100 {
        books.top_up(ADA, 1).await;
        books.play(&[ADA]).await;
    }
    books.take_snapshots().await;

    let long_ago = DateTime::UNIX_EPOCH + TimeDelta::seconds(54_321);
    let now = (DateTime::<Utc>::MAX_UTC, (LONG + 100, LONG + 100 * PER_PLAY));
    for (time, expected) in [now, (long_ago, (54_321, 54_321))] {
        let mut tx = books.begin().await;
        let before = entries_read(&mut tx).await;
        let balance = wallet::load(&mut *tx, ADA, time).await.unwrap().balance;
        assert_eq!((balance, royalties::balance(&mut *tx, ADA, time).await.unwrap()), expected);
        let read = entries_read(&mut tx).await - before;
        assert!((1..2 * SNAPSHOT_EVERY).contains(&read), "read {read} entries for {time}");
    }
}

/// How many rows this connection has lately got from the table and its indexes.
async fn entries_read(tx: &mut Tx) -> i64 {
    let read = sqlx::query_scalar(
        "select sum(pg_stat_get_xact_tuples_returned(oid))::bigint from pg_class where relname like 'entries%'",
    );
    read.fetch_one(&mut **tx).await.unwrap()
}

#[tokio::test]
async fn royalties_that_commit_behind_a_snapshot_are_counted_and_held_nobody_up() {
    let books = Books::open().await;
    let mut slow = books.begin().await;
    play_in(&mut slow, &[ADA]).await;
    for _ in 0..SNAPSHOT_EVERY {
        books.play(&[ADA]).await;
    }
    books.take_snapshots().await;
    assert_eq!(books.balances(ADA).await.1, SNAPSHOT_EVERY * PER_PLAY);

    slow.commit().await.unwrap();
    assert_eq!(books.balances(ADA).await.1, (SNAPSHOT_EVERY + 1) * PER_PLAY);
    books.take_snapshots().await;
    assert_eq!(books.balances(ADA).await.1, (SNAPSHOT_EVERY + 1) * PER_PLAY);
}

#[tokio::test]
async fn deleting_every_snapshot_changes_no_balance() {
    let books = Books::open().await;
    for _ in 0..40 {
        books.top_up(ADA, 3).await;
        books.play(&[ADA]).await;
    }
    books.take_snapshots().await;
    for delete in ["delete from wallet_snapshots", "delete from royalty_snapshots"] {
        assert_eq!(sqlx::query(delete).execute(&books.0.pool).await.unwrap().rows_affected(), 2);
        assert_eq!(books.balances(ADA).await, (120, 40 * PER_PLAY));
    }
}

#[tokio::test]
async fn an_entry_can_be_neither_changed_nor_removed() {
    let books = Books::open().await;
    books.top_up(ADA, 999).await;
    for change in ["update entries set amount = 1", "delete from entries", "truncate entries"] {
        let error = sqlx::query(change).execute(&books.0.pool).await.unwrap_err();
        assert!(error.to_string().contains("append-only"), "{error}");
    }
}

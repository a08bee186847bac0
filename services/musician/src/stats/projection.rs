//! Turns plays and sales into the statistics, a whole batch in one statement.
//!
//! Rows are written in key order, so that two batches cannot deadlock. Days come from the events' own times, so
//! that a rebuild gives the same totals.

use anyhow::Result;
use contracts::events::{OrderCompleted, TrackPlayed};
use events::Envelope;
use inbox::{Inbox, Tx};
use sqlx::FromRow;

use crate::App;

/// One whole copy of the statistics, with the consumer that fills it.
#[derive(Clone, FromRow)]
pub struct Generation {
    pub number: i32,
    pub consumer: String,
}

pub fn inbox(app: &App, generation: &Generation) -> Inbox<Generation> {
    Inbox::new(&generation.consumer, &app.db, &app.kafka, generation.clone())
        .on_batch(tracks_played)
        .on_batch(orders_completed)
        .independent()
}

async fn tracks_played(tx: &mut Tx, generation: &Generation, plays: &[Envelope<TrackPlayed>]) -> Result<()> {
    sqlx::query(
        "with played as (select * from unnest($2::uuid[], $3::uuid[], $4::date[]) as play (artist_id, track_id, day)),
              by_day as (
                  insert into stats_by_day (generation, artist_id, day, plays)
                  select $1, artist_id, day, count(*) from played group by 2, 3 order by 2, 3
                  on conflict (generation, artist_id, day) do update set plays = stats_by_day.plays + excluded.plays)
         insert into stats_by_track (generation, artist_id, track_id, plays)
         select $1, artist_id, track_id, count(*) from played group by 2, 3 order by 2, 3
         on conflict (generation, artist_id, track_id) do update set plays = stats_by_track.plays + excluded.plays",
    )
    .bind(generation.number)
    .bind(plays.iter().map(|play| play.data.artist_id).collect::<Vec<_>>())
    .bind(plays.iter().map(|play| play.data.track_id).collect::<Vec<_>>())
    .bind(plays.iter().map(|play| play.time.date_naive()).collect::<Vec<_>>())
    .execute(&mut **tx)
    .await?;
    Ok(())
}

async fn orders_completed(
    tx: &mut Tx,
    generation: &Generation,
    sales: &[Envelope<OrderCompleted>],
) -> Result<()> {
    sqlx::query(
        "insert into stats_by_day (generation, artist_id, day, copies_sold)
         select $1, artist_id, day, count(*) from unnest($2::uuid[], $3::date[]) as sale (artist_id, day)
         group by 2, 3 order by 2, 3
         on conflict (generation, artist_id, day)
         do update set copies_sold = stats_by_day.copies_sold + excluded.copies_sold",
    )
    .bind(generation.number)
    .bind(sales.iter().map(|sale| sale.data.artist_id).collect::<Vec<_>>())
    .bind(sales.iter().map(|sale| sale.time.date_naive()).collect::<Vec<_>>())
    .execute(&mut **tx)
    .await?;
    Ok(())
}

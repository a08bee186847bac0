//! The events. Adding an optional field keeps a version; any other change needs a new one.
//!
//! Money is an integer in minor units.

use chrono::{DateTime, Utc};
use events::Event;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::topics::{EPISODES, ORDERS, PAYMENTS, PLAYS, RELEASES, SUBSCRIPTIONS, USERS};

/// An event type, as the AsyncAPI document and the compatibility test see it.
pub struct Contract {
    pub event_type: &'static str,
    pub topic: &'static str,
    pub schema: Schema,
}

/// Draft 7, which AsyncAPI speaks, and with no references, so that the schema can be set into any document.
pub fn schema_of<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}

/// Implements [`Event`] for each row, and lists them all, so that no event can be left out of the documents.
///
/// `once` marks the events that background work publishes. That work has no cause to derive their ids from, and
/// after a restore it repeats what was unfinished in the backup.
macro_rules! catalogue {
    ($($event:ident: $event_type:literal on $topic:ident by $key:ident $((once: $once:literal))?,)*) => {
        $(impl Event for $event {
            const TYPE: &'static str = $event_type;
            const TOPIC: &'static str = $topic;
            $(const ONCE_PER_KEY: bool = $once;)?

            fn key(&self) -> String {
                self.$key.to_string()
            }
        })*

        /// Every event type.
        pub fn catalogue() -> Vec<Contract> {
            vec![$(Contract { event_type: $event_type, topic: $topic, schema: schema_of::<$event>() }),*]
        }
    };
}

catalogue! {
    UserRegistered: "pymusic.user.registered.v1" on USERS by user_id,
    EpisodePublished: "pymusic.episode.published.v1" on EPISODES by show_id,
    ReleasePublished: "pymusic.release.published.v1" on RELEASES by release_id,
    ReleaseChanged: "pymusic.release.changed.v1" on RELEASES by release_id,
    ArtistRenamed: "pymusic.artist.renamed.v1" on RELEASES by artist_id,
    OrderCompleted: "pymusic.order.completed.v1" on ORDERS by order_id (once: true),
    OrderRejected: "pymusic.order.rejected.v1" on ORDERS by order_id (once: true),
    SubscriptionRequested: "pymusic.subscription.requested.v1" on SUBSCRIPTIONS by subscription_id,
    SubscriptionActivated: "pymusic.subscription.activated.v1" on SUBSCRIPTIONS by subscription_id,
    SubscriptionFailed: "pymusic.subscription.failed.v1" on SUBSCRIPTIONS by subscription_id (once: true),
    SubscriptionExpired: "pymusic.subscription.expired.v1" on SUBSCRIPTIONS by subscription_id (once: true),
    PaymentTaken: "pymusic.payment.taken.v1" on PAYMENTS by reference,
    PaymentDeclined: "pymusic.payment.declined.v1" on PAYMENTS by reference,
    PaymentRefunded: "pymusic.payment.refunded.v1" on PAYMENTS by reference,
    TopUpSucceeded: "pymusic.top_up.succeeded.v1" on PAYMENTS by reference (once: true),
    TrackPlayed: "pymusic.track.played.v1" on PLAYS by user_id,
}

/// Someone signed up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UserRegistered {
    pub user_id: Uuid,
    pub email: String,
    pub name: String,
    /// A copy of the user takes this state only if it is newer than its own.
    pub version: i64,
}

/// A show has a new episode. This event carries all that its consumers need.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EpisodePublished {
    pub episode_id: Uuid,
    pub show_id: Uuid,
    pub show_title: String,
    pub title: String,
}

/// An artist has a new release. This event is thin: consumers ask musician for the details.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReleasePublished {
    pub release_id: Uuid,
    pub artist_id: Uuid,
}

/// A release is no longer as it was published: a track has a new duration. This event is thin too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseChanged {
    pub release_id: Uuid,
}

/// An artist has a new name, on all their releases. The side that owns the artists publishes this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArtistRenamed {
    pub artist_id: Uuid,
    pub name: String,
    /// A copy of the artist takes this name only if it knows no higher version.
    pub version: i64,
}

/// The buyer has paid for a release and owns it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OrderCompleted {
    pub order_id: Uuid,
    pub buyer_id: Uuid,
    pub release_id: Uuid,
    pub release_title: String,
    pub artist_id: Uuid,
    pub price: i64,
}

/// An order failed, and all that it did has been undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OrderRejected {
    pub order_id: Uuid,
    pub buyer_id: Uuid,
    pub release_id: Uuid,
    pub release_title: String,
    pub artist_id: Uuid,
    pub price: i64,
    pub reason: Rejection,
}

/// Why an order failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rejection {
    SoldOut,
    InsufficientFunds,
    AlreadyOwned,
    TimedOut,
}

/// A listener asked for a paid show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubscriptionRequested {
    pub subscription_id: Uuid,
    pub listener_id: Uuid,
    pub show_id: Uuid,
    pub show_title: String,
    /// The show's author.
    pub payee_id: Uuid,
    pub price: i64,
}

/// A subscription is paid and running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubscriptionActivated {
    pub subscription_id: Uuid,
    pub listener_id: Uuid,
    pub show_id: Uuid,
    pub show_title: String,
    pub expires_at: DateTime<Utc>,
}

/// A subscription cannot be honoured, because its request expired or its show is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubscriptionFailed {
    pub subscription_id: Uuid,
    pub listener_id: Uuid,
    pub show_id: Uuid,
    pub show_title: String,
}

/// A subscription has run its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubscriptionExpired {
    pub subscription_id: Uuid,
    pub listener_id: Uuid,
    pub show_id: Uuid,
    pub show_title: String,
}

/// A wallet was charged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PaymentTaken {
    pub purpose: Purpose,
    /// The id of the order or the subscription.
    pub reference: Uuid,
    pub user_id: Uuid,
    pub amount: i64,
}

/// A wallet held too little for a charge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PaymentDeclined {
    pub purpose: Purpose,
    /// The id of the order or the subscription.
    pub reference: Uuid,
    pub user_id: Uuid,
    pub amount: i64,
}

/// A charge was given back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PaymentRefunded {
    pub purpose: Purpose,
    /// The id of the order or the subscription.
    pub reference: Uuid,
    pub user_id: Uuid,
    pub amount: i64,
}

/// What a payment is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Purpose {
    Order,
    Subscription,
}

/// Money from a card reached a wallet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TopUpSucceeded {
    /// The id of the top-up.
    pub reference: Uuid,
    pub user_id: Uuid,
    pub amount: i64,
    /// The ISO 4217 code, such as RUB.
    pub currency: String,
}

/// Someone listened to a track, at the envelope's time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrackPlayed {
    pub user_id: Uuid,
    pub track_id: Uuid,
    pub artist_id: Uuid,
    /// The user who gets the royalties.
    pub payee_id: Uuid,
}

//! A local card provider that speaks the part of Stripe's PaymentIntents API that payments uses.
//!
//! It stands for an outside company, so it has its own database and its own key. `cards.rs` lists the ways
//! in which it can be told to fail.

mod audit;
mod cards;
mod error;
mod intents;
mod queries;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::map_request_with_state;
use axum::routing::{get, post};
use runtime::{DatabaseSettings, ProcessSettings, Service};
use settings::Token;

use crate::error::Error;

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    process: ProcessSettings,
    #[command(flatten)]
    database: DatabaseSettings,
    #[arg(env = "PYMUSIC_CARD_KEY")]
    key: Token,
}

pub async fn run() -> anyhow::Result<()> {
    let settings: Settings = settings::from_env()?;
    let mut service = Service::bare("card-sandbox", settings.process)?.with_database(settings.database);
    let db = service.database(sqlx::migrate!("../../migrations/card-sandbox")).await?;
    service.idempotency_keys(&db).await?;
    service.every("roll-forward", intents::ROLL_FORWARD_PAUSE, db.clone(), intents::roll_forward);
    service.operator(facts::routes(&db, audit::QUERIES));

    let routes: Router = Router::new()
        .route("/v1/payment_intents", post(intents::create).get(queries::list))
        .route("/v1/payment_intents/search", get(queries::search))
        .route("/v1/payment_intents/{id}", get(queries::retrieve))
        .route("/v1/payment_intents/{id}/cancel", post(intents::cancel))
        .layer(map_request_with_state(settings.key, check_key))
        .with_state(db);
    service.run_bare(routes).await
}

async fn check_key(State(key): State<Token>, request: Request) -> Result<Request, Error> {
    if !api::layers::has_bearer_token(&key, request.headers()) {
        let refusal = Error::invalid("Send the API key as a bearer token.");
        return Err(Error { status: StatusCode::UNAUTHORIZED, ..refusal });
    }
    Ok(request)
}

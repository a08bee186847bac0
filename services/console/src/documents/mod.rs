//! The API's documents. They are made from what the running services register, so they cannot drift.

mod asyncapi;
mod openapi;

use axum::Router;
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    // By default Swagger UI sends the document's address to an outside validator.
    let settings = Config::from("/openapi.json").validator_url("none").try_it_out_enabled(true);
    Router::new()
        .route("/openapi.json", get(openapi::document))
        .route("/asyncapi.json", get(asyncapi::document))
        .merge(SwaggerUi::new("/docs").config(settings))
        .into()
}

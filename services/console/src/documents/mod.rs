//! The API's documents. They are made from what the running services register, so they cannot drift.

mod asyncapi;
mod openapi;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;
use runtime::{Error, Result};
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    // By default Swagger UI sends the document's address to an outside validator.
    let settings = Config::from("/openapi.json").validator_url("none").try_it_out_enabled(true);
    let swagger_ui: Router<App> = SwaggerUi::new("/docs").config(settings).into();
    Router::new()
        .route("/openapi.json", get(openapi::document))
        .route("/asyncapi.json", get(asyncapi::document))
        .merge(swagger_ui.route_layer(map_response(explain_404)))
        .into()
}

/// Swagger UI's own 404 has no body.
async fn explain_404(response: Response) -> Result<Response> {
    if response.status() == StatusCode::NOT_FOUND { Err(Error::NotFound("page")) } else { Ok(response) }
}

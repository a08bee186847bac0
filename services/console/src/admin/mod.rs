//! The operator's API, under `/admin`.

mod audit;
mod dead_letters;
mod events;
mod faults;
mod forwarded;
mod status;

use axum::extract::Request;
use axum::middleware::map_request;
use runtime::{Error, Result, User};
use utoipa_axum::router::OpenApiRouter;

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .merge(status::routes())
        .merge(audit::routes())
        .merge(dead_letters::routes())
        .merge(events::routes())
        .merge(faults::routes())
        .merge(forwarded::routes())
        .route_layer(map_request(only_admins))
}

/// The gateway checks this too, but a slip in its routes must not open the whole system.
async fn only_admins(user: User, request: Request) -> Result<Request> {
    if user.is_admin { Ok(request) } else { Err(Error::Forbidden("This needs the role admin.".into())) }
}

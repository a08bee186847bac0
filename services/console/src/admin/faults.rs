//! The demo's switches, set on every replica of a service.

use axum::extract::State;
use axum::http::StatusCode;
use contracts::operations::Faults;
use futures::future::join_all;
use rpc::CallError;
use runtime::{Error, Json, Path, Result};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(set_faults))
}

/// Make a service slow or failing, poison its events, or pause its relay or its consumers, for a while. Only in a demo.
#[utoipa::path(put, path = "/admin/faults/{service}", responses((status = 200, body = Faults)))]
async fn set_faults(
    State(app): State<App>,
    Path(service): Path<String>,
    Json(faults): Json<Faults>,
) -> Result<Json<Faults>> {
    let replicas = app.services.get(&service)?.each_replica();
    let set = replicas.map(async |replica| replica.put::<Faults>("/faults", &faults).await);
    // A replica that is down comes back with no faults, so one success is enough.
    match join_all(set).await.into_iter().reduce(Result::or).ok_or(Error::NotFound("service"))? {
        Err(CallError::Refused { status: status @ StatusCode::NOT_FOUND, .. }) => {
            let detail =
                "There is no such switch. Only services behind the gateway have them, under PYMUSIC_DEMO.";
            Err(Error::Refused(status, detail.into()))
        }
        outcome => Ok(Json(outcome?)),
    }
}

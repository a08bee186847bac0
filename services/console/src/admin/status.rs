//! The whole system at a glance.

use axum::extract::State;
use contracts::operations::{ConsumerLag, ServiceStatus, Status, SystemStatus};
use futures::future::join_all;
use rpc::Client;
use runtime::Json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::flows;

/// The gauges that count work which will be done without anyone's help.
const UNFINISHED: [&str; 8] = [
    "outbox_depth",
    "inbox_parked",
    "sagas_unfinished",
    "fan_outs_unfinished",
    "mails_unsent",
    "catalogue_stale_releases",
    "top_ups_pending",
    "subscriptions_unfinished",
];
const ABOUT_THE_GATEWAY: &str = "Tokens, rate limits, routes";

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(system_status))
}

/// Health, breakers, backlogs and lag.
#[utoipa::path(get, path = "/admin/status", responses((status = 200, body = SystemStatus)))]
async fn system_status(State(app): State<App>) -> Json<SystemStatus> {
    let (mut services, mut consumers) = look(&app).await;
    let mut settled = is_idle(&services, &consumers);
    if settled {
        // Look twice. An event may leave an outbox just before we ask its service, and reach Kafka just after we ask
        // for the lag. One look would miss it.
        (services, consumers) = look(&app).await;
        settled = is_idle(&services, &consumers);
    }
    Json(SystemStatus {
        dead_letters: total(&services, "inbox_dead_letters").unwrap_or(0),
        stuck_sagas: total(&services, "sagas_stuck").unwrap_or(0),
        failed_mails: total(&services, "mails_failed"),
        blocked_mails: total(&services, "mails_blocked"),
        services,
        consumers,
        settled,
        demo: app.demo,
    })
}

async fn look(app: &App) -> (Vec<ServiceStatus>, Vec<ConsumerLag>) {
    tokio::join!(join_all(app.services.all().map(ask)), flows::lags(app))
}

async fn ask(service: &Client) -> ServiceStatus {
    let replicas = service.each_replica().map(async |replica| replica.get("/status").await.ok());
    let about = system::find(service.service()).map_or(ABOUT_THE_GATEWAY, |service| service.about);
    ServiceStatus {
        name: service.service().to_owned(),
        about: about.to_owned(),
        replicas: join_all(replicas).await,
    }
}

fn is_idle(services: &[ServiceStatus], consumers: &[ConsumerLag]) -> bool {
    let is_known = |replica: &Option<Status>| replica.as_ref().is_some_and(|status| !status.figures_missing);
    services.iter().all(|service| service.replicas.iter().any(is_known))
        && UNFINISHED.iter().all(|gauge| total(services, gauge).unwrap_or(0) == 0)
        && consumers.iter().all(|consumer| consumer.lag == Some(0))
}

/// A service's replicas share a database and report the same gauge, so each service counts once.
/// `None` if no service reports it.
fn total(services: &[ServiceStatus], gauge: &str) -> Option<u64> {
    let of_service = |service: &ServiceStatus| {
        let reported = service.replicas.iter().flatten().filter_map(|status| status.figures.get(gauge));
        reported.map(|value| *value as u64).max()
    };
    services.iter().filter_map(of_service).reduce(u64::saturating_add)
}

//! The old code for the slices that have moved to services. It serves them while the monolith owns them,
//! and keeps a copy while it does not. Once a slice is retired, delete its folder and its line here.

mod musician;
mod podcasts;

use runtime::Service;
use settings::{PublicUrl, Urls};
use utoipa_axum::router::OpenApiRouter;

use crate::App;

/// The old routes. The services' documents describe them, so they add nothing to the monolith's.
pub async fn routes(
    service: &mut Service,
    app: &App,
    podcasts: &Urls,
    musician: &Urls,
    public_url: PublicUrl,
) -> anyhow::Result<OpenApiRouter<App>> {
    let podcasts = podcasts::routes(service, app, podcasts, public_url).await?;
    let musician = musician::routes(service, app, musician).await?;
    Ok(podcasts.merge(musician).into())
}

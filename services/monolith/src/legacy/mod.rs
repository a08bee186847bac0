//! The old code for the slices that have moved to services. It serves them while the monolith owns them,
//! and keeps a copy while it does not. Once a slice is retired, delete its folder and its line here.

mod musician;
mod podcasts;

use handover::{Definition, Slice};
use outbox::Outbox;
use runtime::Service;
use settings::{PublicUrl, Urls};
use sqlx::PgPool;
use utoipa_axum::router::OpenApiRouter;

use crate::App;

/// The state of one slice's routes.
#[derive(Clone)]
struct Old {
    db: PgPool,
    slice: Slice,
    outbox: Outbox,
    public_url: PublicUrl,
}

/// The old routes. The services' documents describe them, so they add nothing to the monolith's.
pub async fn routes(
    service: &mut Service,
    app: &App,
    podcasts: &Urls,
    musician: &Urls,
    public_url: PublicUrl,
) -> anyhow::Result<OpenApiRouter<App>> {
    // A slice has the name of the service that it moves to.
    let mut open = async |definition: &Definition, urls: &Urls| {
        let peer = slices::peer(service, definition.name, urls)?;
        let slice = slices::serve(service, &app.db, definition, peer).await?;
        let (db, outbox, public_url) = (app.db.clone(), app.outbox.clone(), public_url.clone());
        anyhow::Ok(Old { db, slice, outbox, public_url })
    };
    let podcasts = podcasts::routes(open(&podcasts::SLICE, podcasts).await?);
    let musician = musician::routes(open(&musician::SLICE, musician).await?);
    Ok(podcasts.merge(musician).into())
}

//! Routes between the monolith and the services, and moves slices between them.

mod front;
mod slices;
mod upstreams;

use std::sync::Arc;

use runtime::{Service, Token, settings};

use crate::slices::{SLICES, Slice};
use crate::upstreams::{UPLOAD, USUAL, Way};

struct App {
    gateway_token: Token,
    monolith: Way,
    lanes: Vec<Lane>,
}

struct Lane {
    slice: &'static Slice,
    service: Way,
    features: Way,
    uploads: Way,
}

pub async fn run() -> anyhow::Result<()> {
    let mut service = Service::from_env("strangler")?;
    let mut lanes = Vec::new();
    for slice in &SLICES {
        lanes.push(Lane {
            slice,
            service: Way::new(&mut service, slice.name, "slice", USUAL)?,
            features: Way::new(&mut service, slice.name, "features", USUAL)?,
            uploads: Way::new(&mut service, slice.name, "uploads", UPLOAD)?,
        });
    }
    let monolith = Way::new(&mut service, "monolith", "rest", USUAL)?;
    let app = Arc::new(App { gateway_token: settings::required("PYMUSIC_GATEWAY_TOKEN")?, monolith, lanes });

    let proxy = tower::service_fn(move |request| {
        let app = app.clone();
        async move { Ok(front::answer(&app, request).await) }
    });
    service.run_bare(proxy).await
}

//! The listener's page and the console. The files in `web/` are built into the binary as they are.

use std::ffi::OsStr;

use axum::Router;
use axum::http::HeaderName;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::routing::get;
use contracts::Currency;
use include_dir::{Dir, include_dir};
use utoipa_axum::router::OpenApiRouter;

use crate::App;

/// The browser loads nothing from elsewhere, runs nothing inline, and refuses to parse any string as markup.
const POLICY: &str = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

static WEB: Dir = include_dir!("$CARGO_MANIFEST_DIR/web");

/// The pages name the currency, because a visitor sees prices before they have a wallet that could.
pub fn routes(currency: &Currency) -> OpenApiRouter<App> {
    let page = |html: &str| {
        let html =
            html.replace("$currency", currency.code()).replace("$decimals", &currency.decimals().to_string());
        get((headers("text/html; charset=utf-8"), html))
    };
    let mut routes = Router::new()
        .route("/", page(include_str!("../web/listener.html")))
        .route("/console", page(include_str!("../web/console.html")));
    for file in WEB.files().chain(WEB.dirs().flat_map(Dir::files)) {
        let content_type = match file.path().extension().and_then(OsStr::to_str) {
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            Some("js") => "text/javascript; charset=utf-8",
            _ => continue,
        };
        let path = format!("/assets/{}", file.path().display());
        routes = routes.route(&path, get((headers(content_type), file.contents())));
    }
    routes.into()
}

fn headers(content_type: &'static str) -> [(HeaderName, &'static str); 4] {
    [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // The names hold no version, so a cached module could meet a newer page.
        (CACHE_CONTROL, "no-cache"),
    ]
}

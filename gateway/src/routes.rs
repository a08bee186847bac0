//! The route table: the longest prefix wins, on whole path segments.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, Request, Uri};
use proxy::Upstream;

use crate::layers::metrics::RouteMetrics;
use crate::path;
use crate::rate_limit::Limiter;
use crate::refusal::Refusal;
use crate::settings::{self, Access, Settings};

/// Sorted so that the first route that matches a request is the most specific one.
pub struct Routes(Vec<Arc<Route>>);

pub struct Route {
    /// With no final slash, so the root is empty.
    prefix: String,
    exact: bool,
    /// Empty for all methods.
    methods: Vec<Method>,
    strips_prefix: bool,
    pub access: Access,
    pub limit: Option<Limiter>,
    pub upstream: Upstream,
    /// The value of `x-timeout-ms`, formatted once.
    pub timeout_ms: HeaderValue,
    pub metrics: Arc<RouteMetrics>,
}

impl Routes {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let mut routes: Vec<Route> = Vec::new();
        for wanted in &settings.routes {
            let replicas = settings.replicas(wanted.get_ref())?;
            let route = Route::new(wanted.get_ref(), replicas.get_ref())
                .map_err(|error| settings.error_at(&replicas, error))?;
            if routes.iter().any(|earlier| earlier.ties_with(&route)) {
                return Err(settings.error_at(wanted, "an earlier route has the same prefix and method"));
            }
            if route.access != Access::Public && settings.auth.is_none() {
                return Err(settings.error_at(wanted, "a route that is not public needs an [auth] section"));
            }
            routes.push(route);
        }
        routes.sort_by_key(|route| (Reverse(route.prefix.len()), !route.exact, route.methods.is_empty()));
        Ok(Self(routes.into_iter().map(Arc::new).collect()))
    }

    /// Refuses a path such as `/%61dmin`, which is on the route `/admin` only for a server that decodes it.
    pub fn find<B>(&self, request: &Request<B>) -> Result<&Arc<Route>, Refusal> {
        let path = request.uri().path();
        let lenient = path::lenient(path)?;
        let on_path = self.iter().filter(|route| route.covers(&lenient, <[u8]>::eq_ignore_ascii_case));
        match on_path.clone().find(|route| route.takes(request.method())) {
            Some(route) if route.covers(path.as_bytes(), <[u8]>::eq) => Ok(route),
            Some(_) => {
                Err(Refusal::BadPath("is another spelling of a route's prefix, and servers differ on those"))
            }
            None => {
                let allowed: BTreeSet<_> =
                    on_path.flat_map(|route| &route.methods).map(Method::as_str).collect();
                if allowed.is_empty() {
                    return Err(Refusal::NoRoute);
                }
                Err(Refusal::WrongMethod { allowed: Vec::from_iter(allowed).join(", ") })
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Route>> + Clone {
        self.0.iter()
    }
}

impl Route {
    fn new(route: &settings::Route, replicas: &[String]) -> Result<Self, proxy::BadUpstream> {
        let name = route.name();
        let mut methods = route.methods.0.clone();
        if methods.contains(&Method::GET) {
            methods.push(Method::HEAD);
        }
        let mut proxy = proxy::Settings::default();
        proxy.timeout = route.timeout_ms.map_or(proxy.timeout, |ms| Duration::from_millis(ms.get().into()));
        Ok(Self {
            prefix: route.prefix.0.clone(),
            exact: route.exact,
            methods,
            strips_prefix: route.strip_prefix,
            access: route.access,
            limit: route.limit.map(|rate| Limiter::keyed(rate.0)),
            upstream: Upstream::new(&name, replicas, proxy)?,
            timeout_ms: HeaderValue::from(proxy.timeout.as_millis() as u64),
            metrics: RouteMetrics::new(name),
        })
    }

    /// Removes the prefix if the route says so, and leaves every other byte as it was.
    pub fn strip_prefix(&self, uri: &mut Uri) -> Result<(), Refusal> {
        if let Some(target) = uri.path_and_query().filter(|_| self.strips_prefix) {
            let rest = target.as_str().strip_prefix(&self.prefix).unwrap_or_default();
            let target = format!("/{}", rest.strip_prefix('/').unwrap_or(rest));
            *uri = target.try_into().map_err(|_| Refusal::BadPath("is not valid"))?;
        }
        Ok(())
    }

    fn covers(&self, path: &[u8], same: impl Fn(&[u8], &[u8]) -> bool) -> bool {
        let Some((start, rest)) = path.split_at_checked(self.prefix.len()) else { return false };
        let ends_on_a_segment = matches!(rest, b"" | b"/") || (!self.exact && rest.starts_with(b"/"));
        ends_on_a_segment && same(start, self.prefix.as_bytes())
    }

    fn takes(&self, method: &Method) -> bool {
        self.methods.is_empty() || self.methods.contains(method)
    }

    /// Whether some request would match both routes equally well.
    fn ties_with(&self, other: &Self) -> bool {
        let shares_a_method = self.methods.iter().any(|method| other.methods.contains(method));
        (shares_a_method || self.methods == other.methods)
            && self.exact == other.exact
            && self.prefix.eq_ignore_ascii_case(&other.prefix)
    }
}

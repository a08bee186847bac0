//! The slices that are leaving the monolith, and which requests belong to them.

use axum::http::Method;

pub struct SliceRoutes {
    /// Also the name of the service that it moves to.
    pub name: &'static str,
    /// The paths that both sides serve, with their methods. Old clients call them without the service's prefix.
    routes: &'static [(&'static str, &'static [Method])],
}

pub static PODCASTS: SliceRoutes = SliceRoutes {
    name: "podcasts",
    routes: &[
        ("/shows", &[Method::GET, Method::POST]),
        ("/shows/{id}", &[Method::GET, Method::PATCH, Method::DELETE]),
        ("/shows/{id}/episodes", &[Method::GET, Method::POST]),
        ("/episodes/{id}", &[Method::GET, Method::PATCH, Method::DELETE]),
    ],
};

pub static MUSICIAN: SliceRoutes = SliceRoutes {
    name: "musician",
    routes: &[("/artists", &[Method::GET, Method::POST]), ("/artists/{id}", &[Method::GET, Method::PATCH])],
};

impl SliceRoutes {
    /// How many bytes to take off the front of the path, if it is one of this service's.
    pub fn claims(&self, path: &str) -> Option<usize> {
        let prefix = system::service(self.name).prefix;
        if path.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('/')) {
            return Some(prefix.len());
        }
        self.routes.iter().any(|(route, _)| first_segment(route) == first_segment(path)).then_some(0)
    }

    /// The route that a request is for, unless it is for a newer feature that only the service has.
    pub fn route(&self, method: &Method, path: &str) -> Option<&'static str> {
        let method = if method == Method::HEAD { &Method::GET } else { method };
        let found =
            self.routes.iter().find(|(route, methods)| methods.contains(method) && matches(route, path));
        found.map(|(route, _)| *route)
    }
}

fn first_segment(path: &str) -> Option<&str> {
    path.split('/').nth(1)
}

fn matches(route: &str, path: &str) -> bool {
    let mut segments = path.split('/');
    route
        .split('/')
        .all(|wanted| segments.next().is_some_and(|segment| wanted == "{id}" || wanted == segment))
        && segments.next().is_none()
}

//! Finds the request's route.

use std::sync::Arc;

use crate::middleware::Request;
use crate::refusal::Refusal;
use crate::routes::Route;
use crate::state::State;

// These are under the limits of hyper and most other servers, with room for the headers that the gateway adds.
// So an oversized request gets a refusal with a reason here, and not a bare status from an upstream.
pub const MAX_TARGET_BYTES: usize = 8 * 1024;
pub const MAX_HEADER_BYTES: usize = 16 * 1024;
pub const MAX_HEADERS: usize = 80;

type Lookup = Result<Arc<Route>, Refusal>;

/// A request with no route is passed on too, so that it counts against its address's rate limit. The
/// first layer that needs the route gets the refusal from [`of`].
pub fn find(state: &State, request: &mut Request) -> Result<(), Refusal> {
    let lookup: Lookup = check_size(request).and_then(|()| state.routes.find(request).cloned());
    request.extensions_mut().insert(lookup);
    Ok(())
}

/// The route that [`find`] chose, or why there is none.
pub fn of(request: &Request) -> Result<&Arc<Route>, Refusal> {
    let lookup = request.extensions().get::<Lookup>().expect("the route layer comes first");
    lookup.as_ref().map_err(Refusal::clone)
}

fn check_size(request: &Request) -> Result<(), Refusal> {
    if request.uri().path_and_query().is_some_and(|target| target.as_str().len() > MAX_TARGET_BYTES) {
        return Err(Refusal::LongTarget);
    }
    let bytes: usize = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if bytes > MAX_HEADER_BYTES || request.headers().len() > MAX_HEADERS {
        return Err(Refusal::LargeHeaders);
    }
    Ok(())
}

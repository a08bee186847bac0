//! Checks the caller's access token against what the route demands. It refuses a request with no route too.

use std::mem;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::Either;
use http::HeaderMap;
use http::header::AUTHORIZATION;

use super::route;
use crate::middleware::{HttpService, Request, ResponseFuture};
use crate::refusal::Refusal;
use crate::settings::Access;
use crate::state::State;
use crate::tokens::Identity;

pub fn authenticate<S: HttpService>(
    state: &State,
    request: Request,
    next: &mut S,
) -> impl ResponseFuture + use<S> {
    let (token, verifier) = match (token_to_check(&request), &state.verifier) {
        (Ok(Some(token)), Some(verifier)) => (token, verifier),
        (Ok(_), _) => return Either::Left(admit(Ok(None), request, next)),
        (Err(refusal), _) => return Either::Left(admit(Err(refusal), request, next)),
    };
    if let Some(user) = verifier.cached(token) {
        return Either::Left(admit(Ok(Some(user)), request, next));
    }
    // Verifying may wait for the provider's keys, so the future must own the next service. It takes the one
    // that was polled ready, and leaves a clone behind.
    let (token, verifier, clone) = (token.to_vec(), verifier.clone(), next.clone());
    let mut next = mem::replace(next, clone);
    let verified = async move { verifier.verify(&token).await.map(Some) };
    Either::Right(verified.then(move |user| admit(user, request, &mut next)).boxed())
}

/// The caller, unless the request is anonymous or the route is public.
pub fn user(request: &Request) -> Option<&Arc<Identity>> {
    request.extensions().get()
}

/// `None` if the request has no token, or if the route is public and so ignores it.
fn token_to_check(request: &Request) -> Result<Option<&[u8]>, Refusal> {
    if route::of(request)?.access == Access::Public {
        return Ok(None);
    }
    bearer_token(request.headers())
}

fn admit<S: HttpService>(
    user: Result<Option<Arc<Identity>>, Refusal>,
    mut request: Request,
    next: &mut S,
) -> impl ResponseFuture + use<S> {
    match user.and_then(|user| authorize(user, &mut request)) {
        Ok(()) => Either::Left(next.call(request)),
        Err(refusal) => Either::Right(refusal.reply()),
    }
}

fn authorize(user: Option<Arc<Identity>>, request: &mut Request) -> Result<(), Refusal> {
    match (route::of(request)?.access, user) {
        (Access::Public | Access::Optional, None) => {}
        (Access::User | Access::Admin, None) => return Err(Refusal::NoToken),
        (Access::Admin, Some(user)) if !user.is_admin() => return Err(Refusal::NotAdmin),
        (_, Some(user)) => _ = request.extensions_mut().insert(user),
    }
    Ok(())
}

fn bearer_token(headers: &HeaderMap) -> Result<Option<&[u8]>, Refusal> {
    let mut values = headers.get_all(AUTHORIZATION).into_iter();
    let Some(value) = values.next() else { return Ok(None) };
    // Given two of these headers, an upstream might read the one that the gateway did not check.
    match (value.as_bytes().split_at_checked("Bearer ".len()), values.next()) {
        (Some((scheme, token)), None) if scheme.eq_ignore_ascii_case(b"Bearer ") => {
            Ok(Some(token.trim_ascii()))
        }
        _ => Err(Refusal::BadToken("must come in one header, as `Authorization: Bearer TOKEN`")),
    }
}

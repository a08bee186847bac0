//! The `Idempotency-Key` header: required where money moves, and optional on every other create.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use idempotency::{Claim, Claimed, Key};
use serde::Serialize;
use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::{Object, Required, Type};
use uuid::Uuid;

use crate::{Error, Result, Tx, User};

/// A key that the request must have. Document it with `params(IdempotencyKey)`.
pub struct IdempotencyKey(pub Key);

/// The user's key, if they sent one. Document it with `params(OptionalKey)`.
///
/// A handler calls [`begin`](Self::begin), does its work on the claim, and commits that with its reply.
pub struct OptionalKey {
    key: Option<Key>,
    owner: Uuid,
}

impl OptionalKey {
    /// Like [`Key::begin`]. A request with no key is never a repeat.
    pub async fn begin(&self, tx: Tx, request: &impl Serialize) -> Result<Claimed> {
        let Some(key) = &self.key else { return Ok(Claimed::First(Claim::without_key(tx))) };
        Ok(key.begin(tx, self.owner, request).await?)
    }

    /// The id for a new row of a slice. Insert it with `on conflict (id) do nothing`.
    ///
    /// A hand-over moves the rows and leaves the keys behind. So when the monolith has made a show and the
    /// repeat reaches podcasts, `begin` finds no key there. But the id is taken, if both sides pass the same
    /// `request`, and the handler answers with that show.
    pub fn new_id(&self, request: &impl Serialize) -> Result<Uuid> {
        let Some(key) = &self.key else { return Ok(Uuid::now_v7()) };
        Ok(key.derive_id(self.owner, request)?)
    }
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Error;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(Key::from_headers(&request.headers)?))
    }
}

impl<S: Sync> FromRequestParts<S> for OptionalKey {
    type Rejection = Error;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self> {
        let owner = User::from_request_parts(request, state).await?.id;
        match Key::from_headers(&request.headers) {
            Err(idempotency::Error::Missing) => Ok(Self { key: None, owner }),
            key => Ok(Self { key: Some(key?), owner }),
        }
    }
}

impl IntoParams for IdempotencyKey {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        vec![header(Required::True).example(Some("7d1c6a52-first-try".into())).build()]
    }
}

impl IntoParams for OptionalKey {
    /// It has no example: Swagger UI would send that with every call, and the second show would get 422.
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        vec![header(Required::False).build()]
    }
}

fn header(required: Required) -> ParameterBuilder {
    ParameterBuilder::new()
        .name("Idempotency-Key")
        .parameter_in(ParameterIn::Header)
        .required(required)
        .description(Some("Any unique text. A retry with the same key gets the first reply."))
        .schema(Some(Object::with_type(Type::String)))
}

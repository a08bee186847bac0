//! The `Idempotency-Key` header: required where money moves, and optional on every other create.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use idempotency::{Key, Reply};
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
/// A handler calls [`claim`](Self::claim), does its work, and ends with [`commit`](Self::commit).
pub struct OptionalKey {
    key: Option<Key>,
    owner: Uuid,
}

impl OptionalKey {
    /// The first reply, if this request is a repeat. `request` is the route and all of its input.
    pub async fn claim(&self, tx: &mut Tx, request: &impl Serialize) -> Result<Option<Reply>> {
        let Some(key) = &self.key else { return Ok(None) };
        Ok(key.claim(tx, self.owner, request).await?)
    }

    /// The id for a new row of a slice. Insert it with `on conflict (id) do nothing`.
    ///
    /// A hand-over moves the rows and leaves the keys behind. So when the monolith has made a show and the
    /// repeat reaches podcasts, `claim` finds nothing there. But the id is taken, if both sides pass the same
    /// `request`, and the handler answers with that show.
    pub fn new_id(&self, request: &impl Serialize) -> Result<Uuid> {
        let Some(key) = &self.key else { return Ok(Uuid::now_v7()) };
        Ok(key.derive_id(self.owner, request)?)
    }

    /// Commits the work together with its reply, which every repeat then gets.
    pub async fn commit(self, mut tx: Tx, status: StatusCode, body: &impl Serialize) -> Result<Reply> {
        let mut reply = Reply::json(status, body)?;
        if let Some(key) = &self.key {
            reply = key.store(&mut tx, self.owner, reply).await?;
        }
        tx.commit().await?;
        Ok(reply)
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

//! Axum's extractors, made to refuse bad input with a problem reply instead of plain text.

use axum::extract::rejection::{BytesRejection, JsonRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::{Object, Required, Type};

use crate::layers::MAX_PUBLIC_BODY;
use crate::{Error, Result};

#[derive(FromRequest)]
#[from_request(via(axum::Json), rejection(Error))]
pub struct Json<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(Error))]
pub struct Path<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(Error))]
pub struct Query<T>(pub T);

/// A 201 reply with a JSON body.
pub struct Created<T>(pub T);

/// The `Idempotency-Key` header. Document it with `params(IdempotencyKey)`.
pub struct IdempotencyKey(pub idempotency::Key);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Error;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(idempotency::Key::from_headers(&request.headers)?))
    }
}

impl IntoParams for IdempotencyKey {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let header = ParameterBuilder::new()
            .name("Idempotency-Key")
            .parameter_in(ParameterIn::Header)
            .required(Required::True)
            .description(Some("Any unique text. A retry with the same key gets the first reply."))
            .schema(Some(Object::with_type(Type::String)))
            .example(Some("7d1c6a52-first-try".into()));
        vec![header.build()]
    }
}

fn refusal(status: StatusCode, mut detail: String) -> Error {
    // Axum's own sentence does not name the limit.
    if status == StatusCode::PAYLOAD_TOO_LARGE {
        detail = format!("The body is too large. A client's JSON may have {MAX_PUBLIC_BODY} bytes at most.");
    }
    Error::Refused(status, detail)
}

macro_rules! refusal_from {
    ($($rejection:ty),*) => {
        $(impl From<$rejection> for Error {
            fn from(rejection: $rejection) -> Self {
                refusal(rejection.status(), rejection.body_text())
            }
        })*
    };
}

refusal_from!(BytesRejection, JsonRejection, PathRejection, QueryRejection);

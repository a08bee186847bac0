//! Axum's extractors, made to refuse bad input with a problem reply instead of plain text.

use axum::extract::rejection::{BytesRejection, JsonRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::Error;
use crate::layers::MAX_PUBLIC_BODY;

#[derive(FromRequest)]
#[from_request(via(axum::Json), rejection(Error))]
pub struct Json<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(Error))]
pub struct Path<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(Error))]
pub struct Query<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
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

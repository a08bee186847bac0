//! Who is calling, as the gateway found it in their token.

use axum::extract::{FromRequestParts, OptionalFromRequestParts};
use axum::http::request::Parts;
use server::headers::{USER_ID, USER_ROLE};
use uuid::Uuid;

use crate::{Error, Result};

/// The signed-in caller. The header can be trusted, because the listener has checked the gateway's token.
#[derive(Clone, Copy, Debug)]
pub struct User {
    pub id: Uuid,
    pub is_admin: bool,
}

impl User {
    /// Refuses a change to someone else's public `thing`.
    pub fn must_own(&self, owner_id: Uuid, thing: &str) -> Result<()> {
        if self.id != owner_id {
            return Err(Error::Forbidden(format!("This {thing} belongs to someone else.")));
        }
        Ok(())
    }

    fn of(request: &Parts) -> Option<Self> {
        let id = Uuid::try_parse_ascii(request.headers.get(USER_ID)?.as_bytes()).ok()?;
        let is_admin = request.headers.get(USER_ROLE).is_some_and(|role| role == "admin");
        Some(Self { id, is_admin })
    }
}

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = Error;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self> {
        Self::of(request).ok_or_else(|| Error::Unauthorized("Sign in, and send the access token.".into()))
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for User {
    type Rejection = Error;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Option<Self>> {
        Ok(Self::of(request))
    }
}

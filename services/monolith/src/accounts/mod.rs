//! Accounts: who a user is, and the tokens that prove it.

mod keys;
mod passwords;
mod sessions;
mod users;

pub use keys::Keys;
pub use passwords::{Passwords, checked_password};
pub use sessions::{SWEEP_PERIOD, forget_expired_sessions};
pub use users::set_up_admin;
use utoipa_axum::router::OpenApiRouter;

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    users::routes().merge(sessions::routes()).merge(keys::routes())
}

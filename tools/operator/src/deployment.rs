//! A running Py.Music, as an operator reaches it.

use anyhow::{Context, Result};

use crate::{Client, SignIn};

pub struct Deployment {
    /// The gateway's URL, with no slash at its end.
    pub gateway: String,
    pub admin: SignIn,
}

impl Deployment {
    /// A client that is signed in as the admin.
    pub async fn admin(&self) -> Result<Client> {
        Client::visitor(&self.gateway)?.sign_in(&self.admin).await.context("cannot sign in as the admin")
    }
}

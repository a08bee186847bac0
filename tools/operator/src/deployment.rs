//! A running Py.Music, as an operator reaches it: by its gateway's URL and the admin's password.

use anyhow::{Context, Result, ensure};
use reqwest::Url;

use crate::{Client, SignIn};

pub const ADMIN_EMAIL: &str = "admin@pymusic.test";

pub struct Deployment {
    /// The gateway's URL, with no slash at its end.
    pub gateway: String,
    /// `import --email` signs in as someone else, and works without it.
    pub admin_password: Option<String>,
    /// How a hint begins a command for this deployment, such as `pymusic --url https://music.example.com`.
    pub cli: String,
}

impl Deployment {
    /// The errors do not quote `url`, because it may hold a password.
    pub fn new(url: &str, admin_password: Option<String>) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("it must begin with http:// or https://, as in https://music.example.com")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "it must not hold a user or a password. Set PYMUSIC_ADMIN_PASSWORD"
        );
        ensure!(url.query().is_none() && url.fragment().is_none(), "it must not have a part after ? or #");
        Ok(Self { gateway: url.as_str().trim_end_matches('/').into(), admin_password, cli: "pymusic".into() })
    }

    /// A client that is signed in as the admin.
    pub async fn admin(&self) -> Result<Client> {
        let password = self.admin_password.clone().context(
            "set PYMUSIC_ADMIN_PASSWORD to the admin's password, or PYMUSIC_ADMIN_PASSWORD_FILE to a file that holds it",
        )?;
        let admin = SignIn { email: ADMIN_EMAIL.into(), password };
        let signed_in = Client::visitor(&self.gateway)?.sign_in(&admin).await;
        signed_in.with_context(|| format!("cannot sign in as the admin at {}/auth/login", self.gateway))
    }
}

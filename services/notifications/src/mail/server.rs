//! The mail server that `PYMUSIC_SMTP_URL` names, and how to connect and sign in to it.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::transport::smtp::{self, SMTP_PORT, SUBMISSION_PORT, SUBMISSIONS_PORT};
use percent_encoding::percent_decode_str;
use url::Url;

pub struct Server {
    host: String,
    port: u16,
    tls: Tls,
    /// What we call ourselves in `EHLO`.
    our_name: ClientId,
    credentials: Option<Credentials>,
    /// How long it may take to answer once it has the whole mail.
    pub confirm_timeout: Duration,
}

impl Server {
    pub fn new(url: &Url, confirm_timeout: Duration) -> anyhow::Result<Self> {
        ensure!(url.fragment().is_none(), "a `#` in a password is written `%23`");
        let host = url.host_str().context("it names no host")?.trim_matches(['[', ']']).to_owned();
        let parameters = || TlsParameters::new(host.clone());
        let (tls, usual_port) = match (url.scheme(), url.query().unwrap_or_default()) {
            ("smtp", "") => (Tls::None, SMTP_PORT),
            ("smtp", "tls=required") => (Tls::Required(parameters()?), SUBMISSION_PORT),
            ("smtp", "tls=opportunistic") => (Tls::Opportunistic(parameters()?), SUBMISSION_PORT),
            ("smtps", "" | "tls=required" | "tls=opportunistic") => {
                (Tls::Wrapper(parameters()?), SUBMISSIONS_PORT)
            }
            _ => bail!("its only parameter is `tls=required` or `tls=opportunistic`"),
        };
        let our_name = match url.path().trim_matches('/') {
            "" => ClientId::default(),
            name => ClientId::Domain(name.into()),
        };
        let decode = |text| percent_decode_str(text).decode_utf8().map(String::from);
        let credentials = match url.password() {
            Some(password) => Some(Credentials::new(decode(url.username())?, decode(password)?)),
            None => None,
        };
        Ok(Self { host, port: url.port().unwrap_or(usual_port), tls, our_name, credentials, confirm_timeout })
    }

    /// The caller sets the deadline.
    pub async fn connect(&self) -> Result<AsyncSmtpConnection, smtp::Error> {
        let wrapper = if let Tls::Wrapper(parameters) = &self.tls { Some(parameters.clone()) } else { None };
        let address = (self.host.as_str(), self.port);
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(address, None, &self.our_name, wrapper, None).await?;
        let upgrade = match &self.tls {
            Tls::Required(parameters) => Some(parameters),
            Tls::Opportunistic(parameters) if connection.can_starttls() => Some(parameters),
            _ => None,
        };
        if let Some(parameters) = upgrade {
            connection.starttls(parameters.clone(), &self.our_name).await?;
        }
        if let Some(credentials) = &self.credentials {
            connection.auth(DEFAULT_MECHANISMS, credentials).await?;
        }
        Ok(connection)
    }
}

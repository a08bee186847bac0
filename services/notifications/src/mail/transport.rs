//! Where mail goes: to an SMTP server, or into a folder as `.eml` files.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail};
use arc_swap::ArcSwap;
use lettre::transport::smtp::{self, AsyncSmtpTransportBuilder};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use url::Url;
use uuid::Uuid;

/// For the whole exchange. The library's own timeout covers only connecting.
pub const SEND_TIMEOUT: Duration = Duration::from_secs(10);

/// Replies that refuse our sign-in. They are final in form, but say nothing about the mail.
const NOT_SIGNED_IN: [u16; 4] = [530, 534, 535, 538];

type Smtp = AsyncSmtpTransport<Tokio1Executor>;

pub enum Transport {
    Smtp { settings: Box<AsyncSmtpTransportBuilder>, connections: ArcSwap<Smtp> },
    Folder(PathBuf),
}

/// Why a mail was not sent.
pub enum Unsent {
    /// No mail would get through.
    Outage(String),
    ForNow(String),
    ForGood(String),
}

impl FromStr for Transport {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let url: Url = text.parse()?;
        match url.scheme() {
            "smtp" | "smtps" => {
                let settings = Smtp::from_url(text)?;
                Ok(Self::Smtp {
                    connections: ArcSwap::from_pointee(settings.clone().build()),
                    settings: settings.into(),
                })
            }
            "file" => {
                let folder =
                    url.to_file_path().ok().context("a folder is written file:///an/absolute/path")?;
                std::fs::create_dir_all(&folder)?;
                Ok(Self::Folder(folder))
            }
            _ => bail!("it must start with smtp://, smtps:// or file://"),
        }
    }
}

impl Transport {
    pub async fn send(&self, id: Uuid, message: Message) -> Result<(), Unsent> {
        match self {
            Self::Folder(folder) => write(folder, id, &message.formatted())
                .await
                .map_err(|error| Unsent::Outage(error.to_string())),
            Self::Smtp { settings, connections } => {
                let Ok(sent) = timeout(SEND_TIMEOUT, connections.load_full().send(message)).await else {
                    // The connection that we gave up on has gone back to the pool, in mid-sentence.
                    connections.store((**settings).clone().build().into());
                    return Err(Unsent::ForNow(format!("no confirmation within {SEND_TIMEOUT:?}")));
                };
                sent.map(drop).map_err(Unsent::from)
            }
        }
    }
}

impl From<smtp::Error> for Unsent {
    fn from(error: smtp::Error) -> Self {
        let reason = error.to_string();
        if error.status().is_some_and(|code| NOT_SIGNED_IN.contains(&code.into())) {
            Self::Outage(reason)
        } else if error.is_permanent() {
            Self::ForGood(reason)
        } else if error.is_transient() || error.is_client() {
            Self::ForNow(reason)
        } else {
            Self::Outage(reason)
        }
    }
}

/// A reader never sees half a file, and a repeat replaces the first copy.
async fn write(folder: &Path, id: Uuid, message: &[u8]) -> std::io::Result<()> {
    let draft = folder.join(format!(".{id}.draft"));
    fs::create_dir_all(folder).await?;
    let mut file = File::create(&draft).await?;
    file.write_all(message).await?;
    file.flush().await?;
    file.sync_data().await?;
    fs::rename(draft, folder.join(format!("{id}.eml"))).await
}

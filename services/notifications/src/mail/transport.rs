//! Where mail goes: to an SMTP server, or into a folder as `.eml` files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use lettre::Message;
use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;
use url::Url;
use uuid::Uuid;

use super::server::Server;
use super::smtp::Session;

pub enum Transport {
    Smtp(Box<Server>),
    Folder(PathBuf),
}

/// Why a mail was not sent.
pub enum Unsent {
    /// The server is down or refuses us, so no mail would get through.
    Outage(String),
    /// The server refuses this recipient or this mail, and asks us to try again.
    ForNow(String),
    /// The server refuses this recipient or this mail, and always will.
    ForGood(String),
    /// The server got the whole mail and gave no answer, so it may have been delivered.
    Unconfirmed(String),
}

impl Transport {
    pub fn new(url: &Url, confirm_timeout: Duration) -> anyhow::Result<Self> {
        match url.scheme() {
            "smtp" | "smtps" => Ok(Self::Smtp(Server::new(url, confirm_timeout)?.into())),
            "file" => {
                let folder =
                    url.to_file_path().ok().context("a folder is written file:///an/absolute/path")?;
                std::fs::create_dir_all(&folder)?;
                Ok(Self::Folder(folder))
            }
            _ => bail!("it must start with smtp://, smtps:// or file://"),
        }
    }

    /// A folder needs no `session`, and leaves it unopened.
    pub async fn send(&self, session: &mut Session, id: Uuid, message: &Message) -> Result<(), Unsent> {
        match self {
            Self::Smtp(server) => session.send(server, message).await,
            Self::Folder(folder) => write(folder, id, &message.formatted())
                .await
                .map_err(|error| Unsent::Outage(error.to_string())),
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

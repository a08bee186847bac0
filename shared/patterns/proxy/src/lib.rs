#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod body;
mod error;
mod headers;
mod outgoing;
mod replica;
mod settings;
mod upload;
mod upstream;

pub use body::Body;
pub use error::{BadUpstream, Error};
pub use headers::remove_hop_by_hop;
pub use settings::Settings;
pub use upstream::Upstream;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

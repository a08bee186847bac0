//! Reads a stored file's type and duration from its bytes. What the client calls it counts for nothing.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::time::Duration;

use axum::http::StatusCode;
use lofty::config::ParseOptions;
use lofty::file::{AudioFile, FileType, TaggedFileExt};
use lofty::probe::Probe;
use object_store::ObjectStoreExt;
use runtime::{Error, Result};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use crate::store::{failure, path};
use crate::{File, Store};

/// Each read is a call to the store, so headers are fetched in few, large pieces.
const READ_BYTES: usize = 128 * 1024;
/// Honest headers are far smaller. Without a limit, a file that is not audio would be searched to its end.
const MAX_READS: usize = 256;

const EXTENSIONS: [(&str, &str); 6] = [
    ("audio/mpeg", "mp3"),
    ("audio/x-m4a", "m4a"),
    ("audio/ogg", "ogg"),
    ("audio/wav", "wav"),
    ("image/jpeg", "jpg"),
    ("image/png", "png"),
];

/// What an upload must be.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// MP3, M4A, Ogg or WAV.
    Audio,
    /// JPEG or PNG.
    Picture,
}

impl Kind {
    pub(crate) fn max_megabytes(self) -> u64 {
        match self {
            // Over an hour and a half of WAV from a CD.
            Self::Audio => 1024,
            // Room for a photograph of 3,000 by 3,000 pixels, the largest cover that Apple takes.
            Self::Picture => 20,
        }
    }
}

/// The usual end of a file's name, for the types that can be uploaded.
pub fn extension(content_type: &str) -> Option<&'static str> {
    EXTENSIONS.iter().find(|(known, _)| *known == content_type).map(|(_, extension)| *extension)
}

pub(crate) async fn identify(kind: Kind, store: &Store, key: Uuid, length: u64) -> Result<File> {
    let mut stored = Stored { store: store.clone(), key, length, position: 0, reads: 0, outage: None };
    let read = spawn_blocking(move || {
        let bytes = BufReader::with_capacity(READ_BYTES, &mut stored);
        let found = match kind {
            Kind::Audio => audio(bytes),
            Kind::Picture => picture(bytes).map(|content_type| (content_type, None)),
        };
        stored.outage.map_or(Ok(found), Err)
    });
    // A parser that panics has met a damaged file.
    let (content_type, duration) = read.await.unwrap_or(Ok(None)).map_err(failure)?.ok_or_else(|| {
        let wanted = match kind {
            Kind::Audio => "MP3, M4A, Ogg or WAV audio",
            Kind::Picture => "a JPEG or PNG picture",
        };
        Error::Refused(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("The file is not {wanted}, or it is damaged."),
        )
    })?;
    let duration_seconds = duration.map(|duration| duration.as_secs_f64().round().max(1.0) as i32);
    Ok(File { key, content_type: content_type.into(), length: length as i64, duration_seconds })
}

fn audio(bytes: impl Read + Seek) -> Option<(&'static str, Option<Duration>)> {
    let options = ParseOptions::new().read_tags(false).read_cover_art(false);
    let file = Probe::new(bytes).options(options).guess_file_type().ok()?.read().ok()?;
    let content_type = match file.file_type() {
        FileType::Mpeg => "audio/mpeg",
        FileType::Mp4 => "audio/x-m4a",
        FileType::Vorbis | FileType::Opus => "audio/ogg",
        FileType::Wav => "audio/wav",
        _ => return None,
    };
    let duration = Some(file.properties().duration()).filter(|duration| !duration.is_zero());
    // A fragmented MP4 states no duration, and still plays. Any other file without one holds no sound.
    (duration.is_some() || file.file_type() == FileType::Mp4).then_some((content_type, duration))
}

fn picture(mut bytes: impl Read) -> Option<&'static str> {
    let mut start = [0; 8];
    bytes.read_exact(&mut start).ok()?;
    match &start {
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        b"\x89PNG\r\n\x1A\n" => Some("image/png"),
        _ => None,
    }
}

/// A stored file as a blocking reader, so that a gigabyte is never copied just to read its headers.
struct Stored {
    store: Store,
    key: Uuid,
    length: u64,
    position: u64,
    reads: usize,
    /// Kept apart from the parser's errors, so that the file is not blamed for it.
    outage: Option<object_store::Error>,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let range = self.position..self.length.min(self.position.saturating_add(buffer.len() as u64));
        self.reads += 1;
        if self.reads > MAX_READS {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if range.is_empty() {
            return Ok(0);
        }
        let fetched = Handle::current().block_on(self.store.objects.get_range(&path(self.key), range));
        let bytes = fetched.map_err(|error| {
            self.outage = Some(error);
            io::ErrorKind::Other
        })?;
        self.position += bytes.len() as u64;
        bytes.as_ref().read(buffer)
    }
}

impl Seek for Stored {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

//! Uploads and playback, on a real database and a real folder.

mod formats;
mod full_disk;
mod ranges;
mod uploads;
mod world;

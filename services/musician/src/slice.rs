//! The data that this service took over from the monolith, and can hand back.
//!
//! Whatever writes these columns starts with `app.slice.begin()`, which fails while the monolith owns them.

use handover::{Definition, Table};

pub const MUSICIAN: Definition = Definition {
    name: "musician",
    first_owner: true,
    tables: &[Table {
        kind: "artist",
        name: "artists",
        to_record: "id, version, owner_id, name, bio, created_at",
        to_row: "*",
    }],
    unfinished: None,
};

//! Two sides with differently shaped tables, on real PostgreSQL, calling each other over HTTP.

mod comparing;
mod copying;
mod crashes;
mod handing_over;
mod tap;
mod traffic;
mod world;

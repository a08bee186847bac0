//! Web pages and the operator's API.

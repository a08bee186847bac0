//! Strangler.

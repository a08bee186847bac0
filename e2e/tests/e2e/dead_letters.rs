//! Dead_letters.

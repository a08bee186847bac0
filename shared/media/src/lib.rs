//! Stores uploaded audio and pictures, and serves them with ranges.

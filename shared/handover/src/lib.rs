//! Copies a slice of data between two services, and hands over its ownership.

//! Real servers and network faults for tests.

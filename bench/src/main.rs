//! Benchmarks beside the tools that people would use instead.

fn main() {}

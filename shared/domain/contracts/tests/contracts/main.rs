//! Events outlive the code that wrote them, so their shapes are recorded and held.

mod compatibility;
mod currency;
mod upgrade;

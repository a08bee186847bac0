//! Holds the manual, Compose and the gateway's routes to the code. Only this package links every service.

mod routes;
mod settings;

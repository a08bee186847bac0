//! The stack as a whole: how it starts and stops, and what keeps its services apart.

mod crashes;
mod isolation;
mod lifting;

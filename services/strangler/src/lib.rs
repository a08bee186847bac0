//! Routes between the monolith and the services, and moves slices between them.

//! Starts a Py.Music service: settings, database, listeners and shutdown.

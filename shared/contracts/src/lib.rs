//! The events and commands that Py.Music's services exchange.

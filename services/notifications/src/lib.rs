//! Follows, notifications and e-mail.

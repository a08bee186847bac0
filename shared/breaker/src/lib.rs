//! Circuit breaker with a cap on calls in flight.

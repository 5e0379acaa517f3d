//! Retries, backoff and circuit breaking.

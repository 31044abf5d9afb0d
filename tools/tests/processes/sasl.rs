//! SASL logins.

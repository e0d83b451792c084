//! Checks a queue or a policy against its contract.

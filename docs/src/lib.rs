//! Compiles and runs the samples in the manual as doctests.

//! `doctor`, and what `verify`, `plan` and `status` say of a cluster that is sick.

mod faults;
mod reports;

//! These are modules of one test program, since each program costs a link.

mod seeded;
mod sweep;

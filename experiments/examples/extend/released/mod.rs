//! A user's program against the released interface. Whatever is here must keep compiling and
//! passing as it stands: add to it, and change nothing in it.

mod engine;
mod names;
mod training;

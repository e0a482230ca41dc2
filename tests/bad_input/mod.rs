//! Input that is wrong, odd or too large: it is read rightly or refused clearly.

mod arrays;
mod limits;
mod names;
mod programs;

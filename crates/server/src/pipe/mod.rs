//! The two transports that need no crate of their own: a pipe of whole messages, and a client in the
//! same process. Like any other transport, they go through an [`Endpoint`](crate::Endpoint).

mod in_process;
mod serve;
mod watch;

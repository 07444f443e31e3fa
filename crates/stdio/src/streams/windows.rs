//! On Windows, the process's standard handles are replaced.

use std::fs::File;
use std::io::{self, Read};
use std::os::windows::io::AsHandle;

use compere_transport::__private::console_event;
use filedescriptor::{FileDescriptor, StdioDescriptor};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::runtime::Handle;

use super::until_stopped::UntilStopped;
use super::{Input, Output};

const READ_SIZE: usize = 32 << 10;

pub(super) fn private_streams() -> io::Result<(Input, Output)> {
    let input = File::from(io::stdin().as_handle().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_handle().try_clone_to_owned()?);
    let old_handles = [
        FileDescriptor::redirect_stdio(&File::open("NUL")?, StdioDescriptor::Stdin),
        FileDescriptor::redirect_stdio(&io::stderr(), StdioDescriptor::Stdout),
    ];
    for handle in old_handles {
        // The C runtime still has its number, which another file would get if it were closed.
        std::mem::forget(handle.map_err(io::Error::other)?);
    }
    let input = UntilStopped::new(read_on_a_thread(input)?, console_event()?);
    Ok((Box::new(input), Box::new(tokio::fs::File::from_std(output))))
}

/// A read of a host's pipe cannot be given up. On one of the runtime's threads, it would keep the
/// process from ending until the host wrote again.
fn read_on_a_thread(mut input: File) -> io::Result<DuplexStream> {
    let (reader, mut writer) = tokio::io::duplex(READ_SIZE);
    let runtime = Handle::current();
    std::thread::Builder::new().name("compere-stdin".into()).spawn(move || {
        let mut chunk = vec![0; READ_SIZE];
        while let Ok(length @ 1..) = input.read(&mut chunk) {
            if runtime.block_on(writer.write_all(&chunk[..length])).is_err() {
                return;
            }
        }
    })?;
    Ok(reader)
}

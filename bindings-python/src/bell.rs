//! Tells an event loop which of its calls have ended.
//!
//! A worker that took the interpreter's lock to say so would then contend for it with the loop that it had just woken.
//! So where the loop can watch a socket, the worker only writes a byte.

use std::io;
#[cfg(unix)]
use std::io::{Read, Write};
#[cfg(unix)]
use std::os::{fd::AsRawFd, unix::net::UnixStream};
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use sandal_bridge::locked;

/// One event loop's signal. It rings once, however many calls end before the loop answers.
#[pyclass(frozen, module = "sandal_db._native")]
pub struct Bell(pub Arc<Ringer>);

pub struct Ringer {
    ended: Mutex<Vec<u64>>,
    signal: Signal,
}

enum Signal {
    #[cfg(unix)]
    Socket {
        reader: UnixStream,
        writer: UnixStream,
    },
    Function(Py<PyAny>),
}

#[pymethods]
impl Bell {
    /// With no function to call, it has a socket to watch.
    #[new]
    fn new(ring: Option<Py<PyAny>>) -> io::Result<Self> {
        let signal = match ring {
            Some(ring) => Signal::Function(ring),
            #[cfg(unix)]
            None => {
                let (reader, writer) = UnixStream::pair()?;
                reader.set_nonblocking(true)?;
                Signal::Socket { reader, writer }
            }
            #[cfg(not(unix))]
            None => return Err(io::ErrorKind::Unsupported.into()),
        };
        Ok(Self(Arc::new(Ringer { ended: Mutex::default(), signal })))
    }

    fn fileno(&self) -> i32 {
        match &self.0.signal {
            #[cfg(unix)]
            Signal::Socket { reader, .. } => reader.as_raw_fd(),
            Signal::Function(_) => -1,
        }
    }

    /// The numbers of the calls that have ended since it was last asked.
    fn answer(&self) -> Vec<u64> {
        // The byte is read first, so that a call which ends meanwhile cannot go unannounced.
        #[cfg(unix)]
        if let Signal::Socket { reader, .. } = &self.0.signal {
            (&*reader).read_exact(&mut [0]).ok();
        }
        std::mem::take(&mut locked(&self.0.ended))
    }
}

impl Ringer {
    /// If the event loop has closed, nobody is left to tell.
    pub fn ring(&self, call: u64) {
        let mut ended = locked(&self.ended);
        ended.push(call);
        if ended.len() > 1 {
            return;
        }
        drop(ended);
        match &self.signal {
            #[cfg(unix)]
            Signal::Socket { writer, .. } => drop((&*writer).write_all(&[0])),
            Signal::Function(ring) => drop(Python::try_attach(|py| ring.call0(py).is_ok())),
        }
    }
}

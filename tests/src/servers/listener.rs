use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::HOST;

/// Accepts connections on a free port until it is dropped.
pub(super) struct Listener {
    pub port: u16,
    stopped: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(mut accept: impl FnMut(TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind((HOST, 0)).unwrap();
        let this = Self { port: listener.local_addr().unwrap().port(), stopped: Arc::default() };
        let stopped = this.stopped.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                socket.set_nodelay(true).ok();
                accept(socket);
            }
        });
        this
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        TcpStream::connect((HOST, self.port)).ok();
    }
}

//! The network between one node and Redis, or a managed service's endpoint for its primary.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use crate::support::ANY_PORT;
use crate::support::redis::Redis;

/// It works until the tests end.
#[derive(Clone)]
pub(crate) struct Cable {
    address: SocketAddr,
    state: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Default)]
struct State {
    port: Option<u16>,
    /// Whether bytes wait on their way to Redis, and on their way from it.
    held: [bool; 2],
    refusals: usize,
}

impl Cable {
    pub(crate) fn to(redis: &Redis) -> Self {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let cable = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        cable.aim(Some(redis));
        let twin = cable.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|node| twin.link(node)));
        cable
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Says where new links lead. With none, they are refused.
    pub(crate) fn aim(&self, redis: Option<&Redis>) {
        self.state.0.lock().unwrap().port = redis.map(|redis| redis.port);
    }

    pub(crate) fn refusals(&self) -> usize {
        self.state.0.lock().unwrap().refusals
    }

    /// As in a partition, neither end is told, and what was held arrives in the end.
    pub(crate) fn hold(&self, held: [bool; 2]) {
        self.state.0.lock().unwrap().held = held;
        self.state.1.notify_all();
    }

    fn link(&self, node: TcpStream) {
        let mut state = self.state.0.lock().unwrap();
        let redis = state.port.map(|port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)));
        let Some(Ok(redis)) = redis else {
            state.refusals += 1;
            return;
        };
        for (way, (from, to)) in [(&node, &redis), (&redis, &node)].into_iter().enumerate() {
            let (cable, from, to) = (self.clone(), from.try_clone().unwrap(), to.try_clone());
            thread::spawn(move || cable.pass(way, from, to.unwrap()));
        }
    }

    fn pass(&self, way: usize, mut from: TcpStream, mut to: TcpStream) {
        _ = to.set_nodelay(true);
        let (mut buffer, (state, change)) = (vec![0; 1 << 16], &*self.state);
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            drop(change.wait_while(state.lock().unwrap(), |state| state.held[way]).unwrap());
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                _ = to.shutdown(Shutdown::Write);
                return;
            }
        }
    }
}

//! A way to the broker on which requests come twice, late, or only late.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use bytes::{Bytes, BytesMut};
use kafka_protocol::protocol::Request;
use lake_wire::frame;
use rand::RngExt;
use rand::rngs::StdRng;

use crate::support::{PATIENCE, text, wait_for};

pub(crate) struct Network<'a> {
    address: &'a str,
    pub dice: StdRng,
    socket: Option<TcpStream>,
    /// Requests that are still on their way, and whose answers nobody will hear.
    strays: Vec<Bytes>,
}

impl<'a> Network<'a> {
    pub(crate) fn new(address: &'a str, dice: StdRng) -> Self {
        Self {
            address,
            dice,
            socket: None,
            strays: Vec::new(),
        }
    }

    /// The answer, asked for again through any kill; or none, as if the request had timed out.
    pub(crate) fn call<R: Request>(&mut self, version: i16, request: &R) -> Option<R::Response> {
        while !self.strays.is_empty() && self.dice.random_bool(0.25) {
            let stray = self
                .strays
                .swap_remove(self.dice.random_range(0..self.strays.len()));
            self.deliver(&stray);
        }
        let mut bytes = BytesMut::new();
        frame::put_request(&mut bytes, 0, text("history"), request, version).unwrap();
        let bytes = bytes.freeze();
        let fate = self.dice.random_range(0..100);
        if fate < 25 {
            self.strays.push(bytes.clone());
        }
        (fate >= 2).then(|| {
            frame::read_response(self.deliver(&bytes), version)
                .unwrap()
                .1
        })
    }

    fn deliver(&mut self, request: &[u8]) -> Bytes {
        wait_for("the broker to answer", || self.exchange(request).ok())
    }

    fn exchange(&mut self, request: &[u8]) -> io::Result<Bytes> {
        let mut socket = self
            .socket
            .take()
            .map_or_else(|| TcpStream::connect(self.address), Ok)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.write_all(request)?;
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let mut response = vec![0; u32::from_be_bytes(length) as usize];
        socket.read_exact(&mut response)?;
        self.socket = Some(socket);
        Ok(response.into())
    }
}

//! One blocking socket that sends exactly the requests and versions that it is given.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request};

use super::{PATIENCE, text};

/// A connection to a broker. [`requests`](super::requests) adds shorthands for common requests.
pub(crate) struct Connection {
    socket: TcpStream,
    next_correlation_id: i32,
    unanswered: VecDeque<i32>,
}

impl Connection {
    /// Connects, and sends nothing.
    pub(crate) fn open(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self {
            socket,
            next_correlation_id: 0,
            unanswered: VecDeque::new(),
        }
    }

    /// Sends a request and waits for its response.
    pub(crate) fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.send(version, request);
        self.receive(version)
    }

    /// Sends a request whose response [`receive`](Self::receive) will read later.
    pub(crate) fn send<R: Request>(&mut self, version: i16, request: &R) {
        let frame = self.frame(version, request);
        self.send_frame(&frame);
    }

    /// A request as bytes, to alter before [`send_frame`](Self::send_frame) or to [`write`](Self::write).
    pub(crate) fn frame<R: Request>(&mut self, version: i16, request: &R) -> BytesMut {
        let mut frame = BytesMut::new();
        self.next_correlation_id += 1;
        let id = self.next_correlation_id;
        lake_wire::frame::put_request(&mut frame, id, text("e2e"), request, version).unwrap();
        frame
    }

    /// Sends the frame that was made last, and expects a response to it.
    pub(crate) fn send_frame(&mut self, frame: &[u8]) {
        self.unanswered.push_back(self.next_correlation_id);
        self.write(frame);
    }

    /// Sends any bytes, and expects no response.
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    /// Reads the response to the oldest unanswered request.
    pub(crate) fn receive<R: Decodable + HeaderVersion>(&mut self, version: i16) -> R {
        self.try_receive(version)
            .expect("the broker closed the connection")
    }

    /// Reads the response to the oldest unanswered request, or `None` if the broker hung up.
    pub(crate) fn try_receive<R: Decodable + HeaderVersion>(&mut self, version: i16) -> Option<R> {
        let mut frame = self.read_frame()?;
        let header = ResponseHeader::decode(&mut frame, R::header_version(version)).unwrap();
        assert_eq!(Some(header.correlation_id), self.unanswered.pop_front());
        let response = R::decode(&mut frame, version).unwrap();
        assert!(frame.is_empty(), "bytes after the response: {frame:?}");
        Some(response)
    }

    /// Whether the broker's next act is to hang up, and not to answer.
    pub(crate) fn is_closed(&mut self) -> bool {
        self.read_frame().is_none()
    }

    fn read_frame(&mut self) -> Option<Bytes> {
        let mut length = [0; 4];
        self.read(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.read(&mut frame)?;
        Some(frame.into())
    }

    fn read(&mut self, buffer: &mut [u8]) -> Option<()> {
        match self.socket.read_exact(buffer) {
            Ok(()) => Some(()),
            Err(error) => match error.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => None,
                _ => panic!("no response from the broker: {error}"),
            },
        }
    }
}

//! Bounds the bytes that all connections together hold, of requests and of replies.
//!
//! Small requests and replies, such as heartbeats, never wait. A large one first takes room for all
//! of itself, so none can hold half and wait for the rest. While others wait for room, a client that
//! holds some and barely moves is cut off.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::Output;

const REQUEST_BYTES: usize = 128 << 20;
const REPLY_BYTES: usize = 64 << 20;
/// What a connection may hold in each direction without taking room.
const FREE_BYTES: usize = 16 << 10;
/// Reads grow from the first size to the second while they keep filling their buffer.
const READ_BYTES: (usize, usize) = (4 << 10, 256 << 10);
/// Memory for a large frame is reserved at most this far ahead of the bytes that have arrived.
const RESERVE_AHEAD_BYTES: usize = 2 << 20;
/// A client has stalled if in this time it moves fewer bytes than this, or than a quarter of its room.
const PACE: (usize, Duration) = (64 << 10, Duration::from_secs(5));
/// A reply that takes longer to send is copied, so that it keeps no more memory than its room.
const SHARING_TIME: Duration = Duration::from_millis(50);
/// The most pieces that one write takes.
const MAX_SLICES: usize = 256;

pub(crate) struct Budget {
    pub(crate) requests: Pool,
    pub(crate) replies: Pool,
    pub(crate) stalled: AtomicU64,
}

/// The room for one direction.
pub(crate) struct Pool {
    size_bytes: usize,
    room: Arc<Semaphore>,
    waiting: AtomicUsize,
    pub(crate) moved_bytes: AtomicU64,
}

/// One connection's room for its next reply.
pub(crate) struct ReplyRoom {
    budget: Arc<Budget>,
    held: Mutex<Option<OwnedSemaphorePermit>>,
}

/// Reads one connection's requests, within the budget.
pub(crate) struct Intake {
    budget: Arc<Budget>,
    held: Option<OwnedSemaphorePermit>,
    read_bytes: usize,
    /// Whether the buffer may lie in more memory than is free.
    is_large: bool,
    pace: Option<Pace>,
}

/// The bytes that are still due by a time.
struct Pace {
    room_bytes: usize,
    due_bytes: usize,
    by: Instant,
}

impl Budget {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            requests: Pool::new(REQUEST_BYTES),
            replies: Pool::new(REPLY_BYTES),
            stalled: AtomicU64::new(0),
        })
    }

    fn cut_off(&self) -> io::Error {
        self.stalled.fetch_add(1, Relaxed);
        let reason = "it stalled on a large request or reply while memory was short";
        io::Error::new(io::ErrorKind::QuotaExceeded, reason)
    }
}

impl Pool {
    fn new(size_bytes: usize) -> Self {
        Self {
            size_bytes,
            room: Arc::new(Semaphore::new(size_bytes)),
            waiting: AtomicUsize::new(0),
            moved_bytes: AtomicU64::new(0),
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.size_bytes - self.room.available_permits()
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    /// Makes `held` cover `size_bytes`, if that takes no waiting.
    fn try_cover(&self, held: &mut Option<OwnedSemaphorePermit>, size_bytes: usize) -> bool {
        let has = held.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let lacks = size_bytes.min(self.size_bytes).saturating_sub(has);
        if size_bytes <= FREE_BYTES || lacks == 0 {
            return true;
        }
        let Ok(mut more) = self.room.clone().try_acquire_many_owned(lacks as u32) else {
            return false;
        };
        if let Some(before) = held.take() {
            more.merge(before);
        }
        *held = Some(more);
        true
    }

    /// The caller must hold no room, or two could wait for each other's.
    async fn take(&self, size_bytes: usize) -> Option<OwnedSemaphorePermit> {
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.waiting);
        let permits = size_bytes.min(self.size_bytes) as u32;
        self.room.clone().acquire_many_owned(permits).await.ok()
    }
}

impl Pace {
    fn new(room_bytes: usize) -> Self {
        Self {
            room_bytes,
            due_bytes: PACE.0.max(room_bytes / 4),
            by: Instant::now() + PACE.1,
        }
    }

    fn note(&mut self, moved_bytes: usize) {
        match self.due_bytes.checked_sub(moved_bytes) {
            Some(due_bytes) => self.due_bytes = due_bytes,
            None => *self = Self::new(self.room_bytes),
        }
    }
}

impl Intake {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        Self {
            budget,
            held: None,
            read_bytes: READ_BYTES.0,
            is_large: false,
            pace: None,
        }
    }

    /// Adds to a buffer that holds part of a frame of `frame_bytes`, which is 0 until it is known.
    /// Cancelling it loses nothing.
    pub(crate) async fn read(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
        frame_bytes: usize,
    ) -> io::Result<usize> {
        // Between frames, a client that never pauses takes its turn like any other.
        if self.pace.is_none() && self.budget.requests.waiting() > 0 {
            self.let_go(buffer);
        }
        let count = match frame_bytes > FREE_BYTES {
            true => self.read_large(socket, buffer, frame_bytes).await?,
            false => self.read_small(socket, buffer).await?,
        };
        self.note(count);
        Ok(count)
    }

    /// Reads only what is free, to learn whether the client has left while its request waits.
    pub(crate) async fn read_ahead(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
    ) -> io::Result<usize> {
        self.let_go(buffer);
        if buffer.len() >= FREE_BYTES {
            return std::future::pending().await;
        }
        let count = read_up_to(socket, buffer, READ_BYTES.0).await?;
        self.note(count);
        Ok(count)
    }

    fn note(&self, count: usize) {
        let moved_bytes = &self.budget.requests.moved_bytes;
        moved_bytes.fetch_add(count as u64, Relaxed);
    }

    async fn read_small(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
    ) -> io::Result<usize> {
        // Room is taken anew for each look at the socket, so that an idle connection holds none.
        let count = poll_fn(|context| {
            let pool = &self.budget.requests;
            if !pool.try_cover(&mut self.held, self.read_bytes) {
                self.read_bytes = READ_BYTES.0;
            }
            self.is_large |= self.read_bytes > FREE_BYTES;
            let polled = pin!(read_up_to(socket, buffer, self.read_bytes)).poll(context);
            if polled.is_pending() {
                self.let_go(buffer);
            }
            polled
        })
        .await?;
        if buffer.len() == buffer.capacity() || count == self.read_bytes {
            self.read_bytes = (self.read_bytes * 2).min(READ_BYTES.1);
        } else if count < self.read_bytes / 4 {
            self.read_bytes = (self.read_bytes / 2).max(READ_BYTES.0);
        }
        self.pace = None;
        Ok(count)
    }

    async fn read_large(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
        frame_bytes: usize,
    ) -> io::Result<usize> {
        if !self.budget.requests.try_cover(&mut self.held, frame_bytes) {
            self.let_go(buffer);
            self.held = self.budget.requests.take(frame_bytes).await;
        }
        self.is_large = true;
        let missing = frame_bytes.saturating_sub(buffer.len());
        let wanted = missing.clamp(READ_BYTES.0, RESERVE_AHEAD_BYTES);
        if buffer.capacity() - buffer.len() < missing.min(wanted) {
            buffer.reserve(wanted);
        }
        let pace = self.pace.get_or_insert_with(|| Pace::new(frame_bytes));
        loop {
            match timeout_at(pace.by, socket.read_buf(buffer)).await {
                Ok(count) => {
                    let count = count?;
                    pace.note(count);
                    if count >= missing {
                        self.pace = None;
                    }
                    return Ok(count);
                }
                Err(_) if self.budget.requests.waiting() > 0 => return Err(self.budget.cut_off()),
                Err(_) => *pace = Pace::new(frame_bytes),
            }
        }
    }

    /// Gives back the room, and the memory around the bytes that are left.
    fn let_go(&mut self, buffer: &mut BytesMut) {
        (self.held, self.pace) = (None, None);
        if std::mem::take(&mut self.is_large) {
            *buffer = BytesMut::from(&buffer[..]);
        }
    }
}

async fn read_up_to(
    socket: &mut (impl AsyncRead + Unpin),
    buffer: &mut BytesMut,
    max_bytes: usize,
) -> io::Result<usize> {
    if buffer.capacity() - buffer.len() < max_bytes / 2 {
        buffer.reserve(max_bytes);
    }
    socket.read_buf(&mut buffer.limit(max_bytes)).await
}

fn write(
    socket: &mut (impl AsyncWrite + Unpin),
    context: &mut Context<'_>,
    output: &Output,
) -> Poll<io::Result<usize>> {
    if output.chunk().len() == output.remaining() {
        return Pin::new(socket).poll_write(context, output.chunk());
    }
    let mut slices = [IoSlice::new(&[]); MAX_SLICES];
    let count = output.chunks_vectored(&mut slices);
    Pin::new(socket).poll_write_vectored(context, &slices[..count])
}

impl ReplyRoom {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        Self {
            budget,
            held: Mutex::default(),
        }
    }

    /// Takes room for a reply that is about to be made, if that takes no waiting.
    pub(crate) fn try_take(&self, size_bytes: usize) -> bool {
        let pool = &self.budget.replies;
        pool.try_cover(&mut self.held.lock(), size_bytes)
    }

    /// Waits its turn for that room.
    pub(crate) async fn take(&self, size_bytes: usize) {
        *self.held.lock() = None;
        let held = self.budget.replies.take(size_bytes).await;
        *self.held.lock() = held;
    }

    /// Sends replies, and gives their room back.
    pub(crate) async fn send(
        &self,
        socket: &mut (impl AsyncWrite + Unpin),
        output: &mut Output,
        intake: &Intake,
    ) -> io::Result<()> {
        let Budget {
            requests, replies, ..
        } = &*self.budget;
        let size_bytes = output.remaining();
        let mut pace = Pace::new(size_bytes);
        let mut shares_until = Some(Instant::now() + SHARING_TIME);
        // Only a fetch takes its room beforehand.
        self.try_take(size_bytes);
        loop {
            let step = async {
                match output.has_remaining() {
                    true => poll_fn(|context| write(socket, context, output))
                        .await
                        .map(Some),
                    false => socket.flush().await.map(|()| None),
                }
            };
            match timeout_at(shares_until.unwrap_or(pace.by), step).await {
                Ok(Ok(None)) => break,
                Ok(Ok(Some(0))) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(Ok(Some(count))) => {
                    output.advance(count);
                    pace.note(count);
                }
                Ok(Err(error)) => return Err(error),
                Err(_) if shares_until.take().is_some() => output.unshare(),
                Err(_)
                    if !self.try_take(size_bytes)
                        || self.held.lock().is_some() && replies.waiting() > 0
                        || intake.held.is_some() && requests.waiting() > 0 =>
                {
                    return Err(self.budget.cut_off());
                }
                Err(_) => pace = Pace::new(size_bytes),
            }
        }
        replies.moved_bytes.fetch_add(size_bytes as u64, Relaxed);
        *self.held.lock() = None;
        Ok(())
    }
}

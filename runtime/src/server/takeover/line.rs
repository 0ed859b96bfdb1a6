//! The line between the two processes: messages on a Unix socket, some with descriptors.
//!
//! A frame is two little-endian lengths of 8 bytes, a [`Message`] in JSON, and a parcel or nothing.
//! JSON lets releases that differ get as far as telling each other so.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use moorline_core::gateway::handover::{LARGEST_PARCEL, Terms};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recv, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

/// The version of this conversation.
pub(super) const PROTOCOL: u32 = 1;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(LARGEST_PARCEL));

/// In the order in which they are said.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Message {
    /// From the new process.
    Hello { protocol: u32, terms: Terms },
    /// With the listeners for clients, for the API and for takeovers.
    Offer { connections: usize },
    /// From the new process, which has done all that it can do without the store.
    Go,
    /// With a parcel and its streams.
    Parcel,
    /// With connections of the API that are between requests.
    Api,
    /// That was all, and the store is not being written to.
    End,
    /// From the new process, which has nothing left to do that can fail.
    Ready,
    /// With the directory's lock. From here on everything is the new process's.
    Commit,
    /// From the old process, instead of anything else: it carries on.
    Refused { reason: String },
}

pub(super) struct Frame {
    pub message: Message,
    pub parcel: Vec<u8>,
    pub descriptors: Vec<OwnedFd>,
}

#[derive(Debug)]
pub(super) struct Line {
    stream: UnixStream,
    deadline: Instant,
    /// Part of a frame has been sent, so nothing more would be understood.
    is_garbled: bool,
}

impl Line {
    pub(super) fn new(stream: UnixStream, patience: Duration) -> Self {
        Self { stream, deadline: Instant::now() + patience, is_garbled: false }
    }

    /// Whatever is not done in this time fails.
    pub(super) fn allow(&mut self, patience: Duration) {
        self.deadline = Instant::now() + patience;
    }

    pub(super) fn say(&mut self, message: &Message, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.send(message, &[], fds)
    }

    pub(super) fn send(
        &mut self,
        message: &Message,
        parcel: &[u8],
        fds: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        if self.is_garbled {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let text = serde_json::to_vec(message)?;
        let lengths = [text.len(), parcel.len()].map(|length| (length as u64).to_le_bytes());
        let mut pieces = [lengths.as_flattened(), &text, parcel].map(IoSlice::new);
        let (mut pieces, mut space) = (&mut pieces[..], [MaybeUninit::uninit(); CONTROL_BYTES]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(control.push(SendAncillaryMessage::ScmRights(fds)), "no parcel is larger");
        while !pieces.is_empty() {
            let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
            let sent =
                self.in_time(PollFlags::OUT, || sendmsg(&self.stream, pieces, &mut control, flags));
            IoSlice::advance_slices(&mut pieces, sent?);
            control.clear();
            self.is_garbled = !pieces.is_empty();
        }
        Ok(())
    }

    pub(super) fn receive(&mut self) -> io::Result<Frame> {
        let (mut lengths, mut space) = ([[0; 8]; 2], [MaybeUninit::uninit(); CONTROL_BYTES]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut head = [IoSliceMut::new(lengths.as_flattened_mut())];
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        let got =
            self.in_time(PollFlags::IN, || recvmsg(&self.stream, &mut head, &mut control, flags))?;
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                descriptors.extend(fds);
            }
        }
        // The kernel drops those that it has no room for, and only this tells.
        if got.flags.contains(ReturnFlags::CTRUNC) {
            return Err(io::Error::other("this process has reached its open-file limit"));
        }
        self.read_exact(&mut lengths.as_flattened_mut()[got.bytes..])?;
        let [text, parcel] = lengths.map(u64::from_le_bytes);
        let message = serde_json::from_slice(&self.read_part(text)?)?;
        Ok(Frame { message, parcel: self.read_part(parcel)?, descriptors })
    }

    /// Memory grows with the bytes that come, and not with the `length` that was declared.
    fn read_part(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
        match self.by_ref().take(length).read_to_end(&mut bytes)? as u64 == length {
            true => Ok(bytes),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Makes a `call` that does not block, as soon as the stream is `ready` for it. A socket's own
    /// timeout would start again with each piece that gets through.
    fn in_time<T>(
        &self,
        ready: PollFlags,
        mut call: impl FnMut() -> Result<T, Errno>,
    ) -> io::Result<T> {
        loop {
            let left = Timespec::try_from(self.left()?).map_err(io::Error::other)?;
            match call() {
                Err(Errno::AGAIN) => {}
                done => return Ok(done?),
            }
            match poll(&mut [PollFd::new(&self.stream, ready)], Some(&left)) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

impl Read for Line {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let call = || recv(&self.stream, &mut *bytes, RecvFlags::DONTWAIT);
        self.in_time(PollFlags::IN, call).map(|(count, _)| count)
    }
}

/// Whether `error` says that the other process has closed its end.
pub(super) fn is_hangup(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};

    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

/// `error` in words that say what the other process did.
pub(super) fn explain(error: &io::Error, other: &str) -> String {
    match error.kind() {
        _ if is_hangup(error) => format!("the {other} process has gone"),
        io::ErrorKind::TimedOut => format!("the {other} process took too long"),
        _ => error.to_string(),
    }
}

pub(super) fn out_of_turn(message: &Message) -> io::Error {
    io::Error::other(format!("{message:?} came out of turn"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::thread;

    use super::*;

    /// A line whose other end takes a `step` many times within its patience.
    fn opposite(mut step: impl FnMut(&mut UnixStream) -> io::Result<()> + Send + 'static) -> Line {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        thread::spawn(move || {
            while step(&mut theirs).is_ok() {
                thread::sleep(Duration::from_millis(10));
            }
        });
        Line::new(ours, Duration::from_millis(200))
    }

    #[test]
    fn a_frame_that_trickles_in_gets_no_more_time() {
        let text = format!("{:300}", r#"{"type":"go"}"#);
        let frame = [&300u64.to_le_bytes()[..], &[0; 8], text.as_bytes()].concat();
        let mut bytes = frame.into_iter();
        let mut line = opposite(move |it| it.write_all(&[bytes.next().unwrap_or_default()]));
        assert_eq!(line.receive().err().map(|it| it.kind()), Some(io::ErrorKind::TimedOut));
    }

    #[test]
    fn a_frame_that_trickles_out_gets_no_more_time() {
        let mut line = opposite(|it| it.read_exact(&mut [0; 1 << 16]));
        let sent = line.send(&Message::Parcel, &vec![0; 8 << 20], &[]);
        assert_eq!(sent.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}

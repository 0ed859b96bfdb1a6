//! Stands between the two processes of a takeover, so that a test can stop it at any step.

use std::fs;
use std::io::{IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use crate::support::*;

const SPACE: usize = rustix::cmsg_space!(ScmRights(253));

pub(super) struct Relay {
    old: UnixStream,
    new: UnixStream,
    /// The message that was passed on last.
    last: String,
}

pub(super) struct Frame {
    pub(super) message: Value,
    pub(super) parcel: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

impl Relay {
    /// Starts `successor`, which reaches the relay instead of the running gateway.
    pub(super) fn start(home: &Home, successor: &mut Command) -> (Self, Process) {
        let (socket, aside) = (home.path("data/takeover.sock"), home.path("aside.sock"));
        fs::rename(&socket, &aside).unwrap();
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (process, mut new) = (Process::spawn(successor), None);
        eventually("the new process calls", || {
            new = listener.accept().ok();
            new.is_some()
        });
        fs::rename(&aside, &socket).unwrap();
        let (old, new) = (UnixStream::connect(socket).unwrap(), new.unwrap().0);
        [&old, &new].iter().for_each(|it| it.set_read_timeout(Some(PATIENCE)).unwrap());
        (Self { old, new, last: String::new() }, process)
    }

    /// Passes messages on until one of this type comes, and holds that back.
    pub(super) fn hold(&mut self, step: &str) -> Frame {
        loop {
            let frame = receive(if self.is_turn_of_new() { &self.new } else { &self.old });
            if frame.message["type"] == step {
                return frame;
            }
            self.pass(frame);
        }
    }

    pub(super) fn pass(&mut self, frame: Frame) {
        let text = frame.message.to_string();
        let lengths = [text.len(), frame.parcel.len()].map(|it| (it as u64).to_le_bytes());
        let bytes = [lengths.as_flattened(), text.as_bytes(), &frame.parcel].concat();
        let descriptors: Vec<_> = frame.descriptors.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(control.push(SendAncillaryMessage::ScmRights(&descriptors)));
        let to = if self.is_turn_of_new() { &self.old } else { &self.new };
        // The test may have killed it.
        _ = sendmsg(to, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL);
        self.last = frame.message["type"].as_str().unwrap().into();
    }

    fn is_turn_of_new(&self) -> bool {
        matches!(&*self.last, "" | "offer" | "end")
    }
}

fn receive(mut from: &UnixStream) -> Frame {
    let (mut lengths, mut space) = ([[0; 8]; 2], [MaybeUninit::uninit(); SPACE]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut head = [IoSliceMut::new(lengths.as_flattened_mut())];
    let got =
        uninterrupted(|| Ok(recvmsg(from, &mut head, &mut control, RecvFlags::CMSG_CLOEXEC)?));
    assert_eq!(got.unwrap().bytes, 16);
    let descriptors = control.drain().flat_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => descriptors,
        _ => panic!("only descriptors are sent"),
    });
    let descriptors = descriptors.collect();
    let [text, parcel] = lengths.map(|length| {
        let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
        from.read_exact(&mut bytes).unwrap();
        bytes
    });
    Frame { message: serde_json::from_slice(&text).unwrap(), parcel, descriptors }
}

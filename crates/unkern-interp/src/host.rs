//! The host that answers a kernel's [calls](unkern_ir::host_call).
//!
//! All that it remembers lies in the memory that it shares, so that a run can be copied and merged.
//! Each packet becomes a chunk there: the id of the one before it, its number of qwords, and those.

use unkern_ir::host_call::{self, Call, Descriptor, END, Packet, READY_LIST, START};

use crate::{Cause, Memory};

/// The number of messages that have begun and not ended, and the bytes that their chunks take.
const OPEN: u64 = END;
const USED: u64 = END + 8;
const CHUNKS: u64 = END + 16;
const CHUNK_BYTES: u64 = 2 << 20;

pub(crate) fn place(memory: &mut Memory) {
    let mut bytes = vec![0; (CHUNKS + CHUNK_BYTES - START) as usize];
    for (address, qword) in host_call::contents() {
        bytes[(address - START) as usize..][..8].copy_from_slice(&qword.to_le_bytes());
    }
    memory.place("the host call buffer", START, bytes, true);
}

/// Answers all packets that are ready. Gives the text of each message that they end.
pub(crate) fn serve(memory: &mut Memory) -> Result<Vec<String>, Cause> {
    let (mut host, mut texts) = (Host(memory), Vec::new());
    let mut packet = Packet(host.get(READY_LIST)?);
    host.set(READY_LIST, 0)?;
    // An answered packet is no longer marked, which ends a list that leads back to itself.
    while packet.0 != 0 && host.get(packet.service())? >> 32 != 0 {
        let (service, lanes) =
            (host.get(packet.service())? & 0xffff_ffff, host.get(packet.lanes())?);
        if service != host_call::PRINTING {
            let what =
                format!("it asks the host for service {service}, and only printing is modelled");
            return Err(Cause::Unsupported(what));
        }
        for lane in (0..64).filter(|lane| lanes >> lane & 1 != 0) {
            texts.extend(host.answer(packet.payload(lane))?);
        }
        host.set(packet.service(), service)?;
        packet = Packet(host.get(packet.next())?);
    }
    Ok(texts)
}

struct Host<'a>(&'a mut Memory);

fn broken() -> Cause {
    Cause::Trap("a message to the host is damaged".to_owned())
}

impl Host<'_> {
    fn get(&mut self, address: u64) -> Result<u64, Cause> {
        self.0.read(address, 8).map(|it| it as u64).ok_or_else(broken)
    }

    fn set(&mut self, address: u64, qword: u64) -> Result<(), Cause> {
        self.0.write(address, 8, qword.into()).map(drop).ok_or_else(broken)
    }

    fn answer(&mut self, payload: u64) -> Result<Option<String>, Cause> {
        let descriptor = Descriptor::new(self.get(payload)?);
        let open = self.get(OPEN)?;
        // No chunk has the id zero.
        let id = if open == 0 { 8 } else { self.get(USED)? };
        if id > CHUNK_BYTES - 8 * 9 {
            let what =
                format!("the unfinished messages to the host fill {} MiB", CHUNK_BYTES >> 20);
            return Err(Cause::Unsupported(what));
        }
        self.set(CHUNKS + id, if descriptor.is_first { 0 } else { descriptor.id })?;
        self.set(CHUNKS + id + 8, descriptor.qwords)?;
        for offset in (1..=descriptor.qwords).map(|index| 8 * index) {
            let qword = self.get(payload + offset)?;
            self.set(CHUNKS + id + 8 + offset, qword)?;
        }
        self.set(USED, id + 16 + 8 * descriptor.qwords)?;
        let open = open.wrapping_add(descriptor.is_first.into());
        self.set(OPEN, open.wrapping_sub(descriptor.is_last.into()))?;
        let text = descriptor.is_last.then(|| self.text(id)).transpose()?;
        self.set(payload, text.as_ref().map_or(Descriptor::naming(id), |it| it.len() as u64))?;
        Ok(text)
    }

    fn text(&mut self, mut id: u64) -> Result<String, Cause> {
        let mut message = Vec::new();
        while id != 0 {
            for index in (0..self.get(CHUNKS + id + 8)?.min(7)).rev() {
                let qword = self.get(CHUNKS + id + 16 + 8 * index)?;
                message.extend([qword >> 32, qword].map(|it| Some(it as u32)));
            }
            id = Some(self.get(CHUNKS + id)?).filter(|&before| before < id).ok_or_else(broken)?;
        }
        message.reverse();
        let message = message.get(2..).ok_or_else(broken)?;
        let misfit = || {
            Cause::Trap("the format of a printf is not UTF-8, or does not fit its arguments".into())
        };
        Ok(crate::printf::text_of(&Call::of(message).ok_or_else(misfit)?, message))
    }
}

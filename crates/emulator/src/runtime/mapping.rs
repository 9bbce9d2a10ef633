//! Virtual memory: the client reserves addresses, and maps pieces of physical memory into them.
//!
//! Pieces that touch become one allocation, so a tensor can lie across them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::memory::{self, Allocation, BLOCK, JUNK, Memory};
use super::{State, Token, lock, new_token};
use crate::fault::{Result, ensure, fault};
use crate::trace::Record;

/// Physical memory comes in pages of this size.
const PAGE: usize = 2 << 20;
/// The addresses that one reservation may take.
const LARGEST_RESERVATION: usize = 1 << 44;

/// The size of each reservation, by its start. They belong to no device.
static RESERVED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

pub(super) struct Piece {
    size: usize,
    address: Option<usize>,
    /// What it held when it was unmapped.
    content: Vec<u8>,
}

pub(crate) fn reserve_addresses(size: usize) -> Result<usize> {
    ensure!(size > 0, INVALID_PARAM, "cannot reserve 0 bytes");
    ensure!(size <= LARGEST_RESERVATION, OUT_OF_MEMORY, "cannot reserve {size} bytes of addresses");
    let size = size.next_multiple_of(PAGE);
    let start = memory::fresh_addresses(size + PAGE).next_multiple_of(PAGE);
    lock(&RESERVED).insert(start, size);
    Ok(start)
}

pub(crate) fn release_addresses(start: usize) -> Result {
    let mut reserved = lock(&RESERVED);
    let size = *reserved.get(&start).ok_or_else(|| fault!(INVALID_PARAM, "{start:#x} is not a reservation"))?;
    ensure!(!memory::is_any_owned(start, size), INVALID_PARAM, "the reservation {start:#x} still has memory mapped");
    reserved.remove(&start);
    Ok(())
}

impl State {
    pub fn allocate_piece(&mut self, size: usize) -> Result<Token> {
        let size = size.checked_next_multiple_of(PAGE).unwrap_or(usize::MAX);
        self.memory.check_room(size)?;
        self.memory.held += size;
        self.count_allocation(size).inspect_err(|_| self.memory.held -= size)?;
        let token = new_token();
        self.memory.pieces.insert(token, Piece { size, address: None, content: Vec::new() });
        Ok(token)
    }

    pub fn free_piece(&mut self, token: Token) -> Result {
        let Piece { size, address, .. } = *self.memory.piece(token)?;
        ensure!(address.is_none(), INVALID_PARAM, "the physical memory is still mapped");
        self.memory.pieces.remove(&token);
        self.memory.held -= size;
        self.record(|| Record::Free(size as u64))
    }
}

impl Memory {
    pub fn has_piece(&self, token: Token) -> bool {
        self.pieces.contains_key(&token)
    }

    fn piece(&mut self, token: Token) -> Result<&mut Piece> {
        self.pieces.get_mut(&token).ok_or_else(|| fault!(INVALID_PARAM, "{token:#x} is not physical memory"))
    }

    pub fn map(&mut self, address: usize, size: usize, token: Token) -> Result {
        let piece = self.piece(token)?;
        ensure!(piece.address.is_none(), API_NOT_SUPPORTED, "Jumar's emulator cannot map memory at two addresses");
        ensure!(size == piece.size, INVALID_PARAM, "cannot map {size} bytes of physical memory of {}", piece.size);
        let around = lock(&RESERVED).range(..=address).next_back().map(|(start, size)| start + size);
        let is_reserved = address.is_multiple_of(PAGE) && around.is_some_and(|end| address.saturating_add(size) <= end);
        ensure!(is_reserved, INVALID_PARAM, "{size} bytes at {address:#x} are not whole pages of a reservation");
        ensure!(!memory::is_any_owned(address, size), INVALID_PARAM, "memory is mapped at {address:#x} already");

        let before = self.around(address - 1).filter(|(_, it)| it.is_mapped).map(|(start, _)| *start);
        let size_after = self.allocations.get(&(address + size)).map_or(0, |it| it.size);
        let start = before.unwrap_or(address);
        let mut run =
            self.allocations.remove(&start).unwrap_or(Allocation { is_mapped: true, ..Allocation::default() });
        let total = run.size + size + size_after;
        if !self.dry && run.bytes.try_reserve_exact(total + BLOCK - run.bytes.len()).is_err() {
            self.allocations.extend(before.map(|start| (start, run)));
            return Err(fault!(OUT_OF_MEMORY, "the host has no {size} bytes"));
        }
        let (after, piece) = (self.allocations.remove(&(address + size)), self.piece(token)?);
        let content = std::mem::take(&mut piece.content);
        piece.address = Some(address);
        if !self.dry {
            run.bytes.truncate(run.size);
            run.bytes.extend(content);
            run.bytes.resize(run.size + size, JUNK);
            run.bytes.extend(after.unwrap_or_default().bytes);
            run.bytes.resize(total + BLOCK, JUNK);
        }
        self.allocations.insert(start, Allocation { size: total, ..run });
        self.claim(address, size);
        Ok(())
    }

    pub fn unmap(&mut self, address: usize) -> Result {
        let unmapped = || fault!(INVALID_PARAM, "no physical memory is mapped at {address:#x}");
        let start = *self.around(address).ok_or_else(unmapped)?.0;
        let piece = self.pieces.values_mut().find(|piece| piece.address == Some(address)).ok_or_else(unmapped)?;
        let Allocation { size, mut bytes, .. } = self.allocations.remove(&start).ok_or_else(unmapped)?;
        let (offset, end) = (address - start, address - start + piece.size);
        let mut cut = |at: usize| bytes.split_off(at.min(bytes.len()));
        let after = cut(end);
        (piece.address, piece.content) = (None, cut(offset));
        if !self.dry {
            bytes.resize(offset + BLOCK, JUNK);
            bytes.shrink_to_fit();
        }
        let rest = [(start, offset, bytes), (start + end, size - end, after)].into_iter().filter(|run| run.1 > 0);
        self.allocations.extend(rest.map(|(start, size, bytes)| (start, Allocation { size, bytes, is_mapped: true })));
        memory::disown(address);
        Ok(())
    }
}

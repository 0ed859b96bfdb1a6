//! A Bloom filter for ids that are digests already, so that their own bits do for the hashes.

use super::MarkId;

/// With two bytes for each, about one stranger in 500 passes.
const IDS_PER_BLOCK: usize = 8;

/// All of an id's bits are in one block, so a look-up reads one line of the cache.
#[derive(Debug)]
pub(super) struct Filter(Box<[[u64; 2]]>);

/// Where an id's bits are, in any filter.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    place: u32,
    bits: [u64; 2],
}

impl Probe {
    /// The first bytes are not used, since a sheaf may hold only a range of ids.
    pub(super) fn of(id: MarkId) -> Self {
        let bits = |bytes: &[u8]| bytes.iter().fold(0, |bits, byte| bits | 1 << (byte % 64));
        let place = u32::from_le_bytes([id[4], id[5], id[6], id[7]]);
        Self { place, bits: [bits(&id[8..12]), bits(&id[12..])] }
    }
}

impl Filter {
    pub(super) fn new(ids: usize) -> Self {
        Self(vec![[0; 2]; ids / IDS_PER_BLOCK + 1].into())
    }

    fn index(&self, probe: Probe) -> usize {
        ((u64::from(probe.place) * self.0.len() as u64) >> 32) as usize
    }

    pub(super) fn add(&mut self, probe: Probe) {
        let block = &mut self.0[self.index(probe)];
        *block = [block[0] | probe.bits[0], block[1] | probe.bits[1]];
    }

    pub(super) fn may_hold(&self, probe: Probe) -> bool {
        let block = self.0[self.index(probe)];
        (probe.bits[0] & !block[0]) | (probe.bits[1] & !block[1]) == 0
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn all_of_its_own_pass_and_few_strangers() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let probes: Vec<_> = (0..200_000).map(|_| Probe::of(rng.random())).collect();
        let ((own, strangers), mut filter) = (probes.split_at(100_000), Filter::new(100_000));
        own.iter().for_each(|&probe| filter.add(probe));
        let passed = |probes: &[Probe]| probes.iter().filter(|&&it| filter.may_hold(it)).count();
        assert_eq!(passed(own), own.len());
        assert!(passed(strangers) < 300, "{}", passed(strangers));
    }
}

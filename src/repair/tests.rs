//! Two ends of a session, across a network in memory.

use proptest::prelude::*;

use super::{Ending, Stream};
use crate::event::Micros;
use crate::testing::network::Network;
use crate::testing::seeded;

struct Pair {
    ends: [Stream; 2],
    network: Network<(usize, Vec<u8>)>,
    now: Micros,
    /// These three are by end.
    written: [usize; 2],
    read: [Vec<u8>; 2],
    datagrams: [usize; 2],
}

fn text(bytes: usize) -> Vec<u8> {
    (0..bytes).map(|at| (at % 251) as u8 ^ (at / 1009) as u8).collect()
}

impl Pair {
    fn new(seed: u64, loss_percent: u64, delay: i64) -> Self {
        let (ends, network) =
            ([0; 2].map(|_| Stream::new(7, Micros(0))), Network::new(seed, loss_percent, Micros(delay)));
        Self { ends, network, now: Micros(0), written: [0; 2], read: Default::default(), datagrams: [0; 2] }
    }

    /// Each end writes what it can of its text. Then the clock moves to whatever happens next.
    fn step(&mut self, texts: [&[u8]; 2], is_reading: bool) {
        let mut next = Micros(i64::MAX);
        for (at, end) in self.ends.iter_mut().enumerate() {
            self.read[at].extend(std::iter::from_fn(|| is_reading.then(|| end.read())?).flatten());
            let rest = &texts[at][self.written[at]..];
            let part = &rest[..rest.len().min(end.room())];
            end.write(part);
            self.written[at] += part.len();
            next = next.min(end.transmit(self.now, |datagram| {
                assert!(datagram.len() <= 1232);
                self.datagrams[at] += 1;
                self.network.post((1 - at, datagram.to_vec()), self.now);
            }));
        }
        self.now = self.network.next_arrival().map_or(next, |arrival| arrival.min(next)).max(self.now.plus(Micros(50)));
        while let Some((to, datagram)) = self.network.take(self.now) {
            self.ends[to].receive(&datagram, self.now);
        }
    }

    fn finish(&mut self, texts: [&[u8]; 2]) {
        while (0..2).any(|at| self.read[at].len() < texts[1 - at].len() || !self.ends[at].is_confirmed()) {
            self.step(texts, true);
            assert!(self.now < Micros(120_000_000), "it has got stuck");
        }
        assert!(self.read[0] == texts[1] && self.read[1] == texts[0]);
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn all_bytes_arrive_in_order_and_once(
        seed: u64,
        loss in prop::sample::select(&[0, 1, 5, 20, 40][..]),
        delay in 100..30_000_i64,
        sizes in [1..300_000_usize, 1..3000],
    ) {
        Pair::new(seed, loss, delay).finish([&text(sizes[0]), &text(sizes[1])]);
    }
}

#[test]
fn little_is_sent_twice_and_the_pace_falls_with_loss() {
    let text = text(1200 * 3000);
    let [clean, lossy] = [0, 20].map(|loss| {
        let mut pair = Pair::new(1, loss, 5000);
        pair.finish([&text, b""]);
        (pair.datagrams[0], pair.now)
    });
    assert!(clean.0 < 3300 && lossy.0 < 4400, "{clean:?} {lossy:?}");
    assert!(lossy.1.0 > 3 * clean.1.0, "{clean:?} {lossy:?}");
}

#[test]
fn a_reader_that_stalls_stops_the_writer_and_keeps_the_session() {
    let (mut pair, text) = (Pair::new(2, 5, 500), text(4 << 20));
    while pair.now < Micros(90_000_000) {
        pair.step([&text, b""], false);
    }
    assert!(pair.written[0] < 2 << 20 && pair.ends.iter().all(|end| end.ending(pair.now).is_none()));
    pair.finish([&text, b""]);
}

#[test]
fn an_end_that_is_not_heard_from_is_given_up() {
    let mut pair = Pair::new(3, 100, 500);
    while pair.ends[0].ending(pair.now).is_none() {
        pair.step([b"x", b""], true);
    }
    assert_eq!((pair.ends[0].ending(pair.now), pair.now), (Some(Ending::Silent), Micros(30_000_000)));
    assert!(pair.datagrams[0] < 100, "{}", pair.datagrams[0]);
}

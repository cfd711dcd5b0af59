//! Finds the literals that a text begins with, ends with or contains.
//!
//! Aho-Corasick would search faster, but must be rebuilt for every literal that comes or goes.

use hashbrown::HashMap;
use slab::Slab;

use super::tree::NodeId;

/// Only this much of a literal is indexed, which bounds the work per byte of text.
pub(super) const MAX_TEXT_BYTES: usize = 48;
const ROOT: u32 = u32::MAX;

/// Where in a text a literal must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Start,
    End,
    Anywhere,
}

#[derive(Default)]
struct State {
    /// How many literals lead through here.
    literals: u32,
    node: Option<NodeId>,
}

pub(super) struct Trie {
    place: Place,
    states: Slab<State>,
    edges: HashMap<(u32, u8), u32>,
    /// The bytes on which the root has an edge, to pass over most of a text without a look-up.
    first_bytes: [u64; 4],
}

impl Trie {
    pub(super) fn new(place: Place) -> Self {
        Self { place, states: Slab::new(), edges: HashMap::new(), first_bytes: [0; 4] }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    /// The bytes of `text` in the order in which the trie reads them.
    fn spell<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = u8> + use<'a> {
        let backwards = self.place == Place::End;
        (0..text.len().min(MAX_TEXT_BYTES)).map(move |at| text[if backwards { text.len() - 1 - at } else { at }])
    }

    pub(super) fn get(&self, literal: &[u8]) -> Option<NodeId> {
        let end = self.spell(literal).try_fold(ROOT, |state, byte| self.edges.get(&(state, byte)).copied())?;
        self.states.get(end as usize)?.node
    }

    /// `literal` must not be empty, nor present.
    pub(super) fn insert(&mut self, literal: &[u8], node: NodeId) {
        let mut state = ROOT;
        for byte in self.spell(literal) {
            if state == ROOT {
                self.first_bytes[usize::from(byte / 64)] |= 1 << (byte % 64);
            }
            state = *self.edges.entry((state, byte)).or_insert_with(|| self.states.insert(State::default()) as u32);
            self.states[state as usize].literals += 1;
        }
        self.states[state as usize].node = Some(node);
    }

    /// `literal` must be present.
    pub(super) fn remove(&mut self, literal: &[u8]) {
        let mut state = ROOT;
        for byte in self.spell(literal) {
            let next = self.edges[&(state, byte)];
            self.states[next as usize].literals -= 1;
            if self.states[next as usize].literals == 0 {
                self.states.remove(next as usize);
                self.edges.remove(&(state, byte));
                if state == ROOT {
                    self.first_bytes[usize::from(byte / 64)] &= !(1 << (byte % 64));
                }
            }
            state = next;
        }
        if let Some(end) = self.states.get_mut(state as usize) {
            end.node = None;
        }
    }

    pub(super) fn found_in(&self, text: &[u8], mut reach: impl FnMut(NodeId)) {
        if self.place != Place::Anywhere {
            return self.follow(text, &mut reach);
        }
        for (at, byte) in text.iter().enumerate() {
            if self.first_bytes[usize::from(byte / 64)] >> (byte % 64) & 1 != 0 {
                self.follow(&text[at..], &mut reach);
            }
        }
    }

    fn follow(&self, text: &[u8], reach: &mut impl FnMut(NodeId)) {
        let mut state = ROOT;
        for byte in self.spell(text) {
            let Some(&next) = self.edges.get(&(state, byte)) else { return };
            state = next;
            self.states[state as usize].node.into_iter().for_each(&mut *reach);
        }
    }
}
